package main

import (
	"debug/elf"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
)

func TestRun(t *testing.T) {
	for _, target := range testenv.Targets {
		fixture := testbins.Get(t, target.Arch, "calls-clang")
		file, err := elf.Open(fixture.Program)
		if err != nil {
			t.Fatal(err)
		}
		symbols, _ := file.Symbols()
		_ = file.Close()

		want := `^thread \d+\n`
		for _, f := range fixture.Frames {
			if !f.Inlined {
				s := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == f.Function })]
				want += fmt.Sprintf(`ip=%#x sp=0x\w+ "%s\+%#x"\n   ( \w+=0x\w+){6,}\n`, f.PC, f.Function, f.PC-fixture.Bias-s.Value)
			}
		}
		want += `end: .*outermost.*\n$`

		var out strings.Builder
		if err := run(&out, fixture.Snapshot); err != nil {
			t.Fatal(err)
		}
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("%v: got:\n%s\nwant: %s", target.Arch, &out, want)
		}
	}
}
