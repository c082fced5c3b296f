package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

func checkCommitted(t *testing.T, include string, compiler ...string) {
	t.Helper()
	committed, err := os.ReadFile("../../lang/python/layouts.go")
	if err != nil {
		t.Fatal(err)
	}
	entries, err := entriesOf(compiler, include)
	if err != nil {
		t.Fatal(err)
	}
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	if !strings.Contains(oneLine(string(committed)), oneLine(entries)) {
		t.Errorf("layouts.go lacks what the headers in %s give:\n%s", include, entries)
	}
}

func TestLayoutsAreThoseOfTheHeaders(t *testing.T) {
	for _, python := range testenv.Pythons(t) {
		checkCommitted(t, python.Include, testenv.Tool(t, "gcc"))
	}
}

func TestARM64HasTheSameLayout(t *testing.T) {
	root := os.Getenv("UNSPOOL_TEST_ARM64_ROOT")
	if root == "" {
		t.Skip("needs UNSPOOL_TEST_ARM64_ROOT")
	}
	include := filepath.Join(root, "usr/include")
	checkCommitted(t, filepath.Join(include, "python3.11"), testenv.Tool(t, "aarch64-linux-gnu-gcc"), "-idirafter", include)
}
