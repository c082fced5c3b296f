package main

import (
	"go/version"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

// The other releases need the network: run the tool with -check.
func TestTableHasTheLayoutOfTheInstalledGo(t *testing.T) {
	goVersion, root, _ := strings.Cut(strings.TrimSpace(testenv.Run(t, "", testenv.Tool(t, "go"), "env", "GOVERSION", "GOROOT")), "\n")
	row, err := rowOf(version.Lang(goVersion), root, "arm64")
	if err != nil {
		t.Fatal(err)
	}
	const table = "../../lang/goroutines/layouts.go"
	if err := checkRows(table, []string{row}); err != nil {
		t.Error(err)
	}
	if checkRows(table, []string{strings.Replace(row, "goid: ", "goid: 1", 1)}) == nil {
		t.Error("a wrong offset passes the check")
	}
}
