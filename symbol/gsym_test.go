package symbol_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

var (
	gsymAnswer = regexp.MustCompile(`(?m)^0x[0-9a-f]{16}:`)
	gsymFrame  = regexp.MustCompile(`(?m)^ +(\S+)(?: \+ \d+)? @ (\S+:[1-9]\d*)( \[inlined\])?$`)
)

// TestGSYMIsExchangedWithLLVM has each tool read the file that the other wrote.
func TestGSYMIsExchangedWithLLVM(t *testing.T) {
	tool := testenv.Tool(t, "llvm-gsymutil-19")
	for _, f := range testbins.All(t) {
		if !strings.HasPrefix(f.Name, "calls-") || !f.Lines {
			continue
		}
		t.Run(f.String(), func(t *testing.T) {
			dir, program := t.TempDir(), open(t, module.Ref{Path: f.Program})
			ours, theirs := filepath.Join(dir, "ours"), filepath.Join(dir, "theirs")
			if err := symbol.SaveIndex(t.Context(), ours, program, &symbol.IndexOptions{GSYM: true}); err != nil {
				t.Fatal(err)
			}
			testenv.Run(t, dir, tool, "--quiet", "--convert", f.Program, "-o", theirs)
			saved := open(t, module.Ref{Path: theirs})
			if info, err := saved.Info(); string(info.BuildID) != f.BuildID {
				t.Errorf("LLVM's file is %+v, %v", info, err)
			}
			addrs := codeOf(t, f.Program, 10000)
			compareWithGsymutil(t, tool, theirs, saved, addrs)
			compareWithGsymutil(t, tool, ours, program, addrs)
		})
	}
}

// compareWithGsymutil compares the frames that have a function and a line.
func compareWithGsymutil(t *testing.T, tool, path string, m *module.Module, addrs []uint64) {
	t.Helper()
	argv := []string{tool, path}
	for _, addr := range addrs {
		argv = append(argv, fmt.Sprintf("--address=%#x", addr))
	}
	answers := gsymAnswer.Split(testenv.Run(t, filepath.Dir(path), argv...), -1)[1:]
	if len(answers) != len(addrs) {
		t.Fatalf("%d answers to %d addresses", len(answers), len(addrs))
	}
	s, deepest := symbol.New(nil), 0
	for i, addr := range addrs {
		var got, want []string
		for _, match := range gsymFrame.FindAllStringSubmatch(answers[i], -1) {
			want = append(want, fmt.Sprint(match[1], match[2], match[3] != ""))
		}
		locations, _ := s.AppendELF(nil, m, addr)
		for _, l := range locations {
			if l.Function != "" && l.Line != 0 {
				got = append(got, fmt.Sprint(l.Function, fmt.Sprintf("%s:%d", l.File, l.Line), l.Inlined))
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s at %#x: got %q, and LLVM %q", filepath.Base(path), addr, got, want)
		}
		deepest = max(deepest, len(got))
	}
	if deepest < 3 {
		t.Errorf("%s has at most %d frames at an address", filepath.Base(path), deepest)
	}
}
