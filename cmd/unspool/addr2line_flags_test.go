package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

func TestAddr2lineTakesWhatGNUTakes(t *testing.T) {
	f := callsFixture(t)
	addr, _ := inlinedCall(f)
	dir := t.TempDir()
	inner := place(t, dir, "inner file", `-'f'"s" \-a`)
	outer := place(t, dir, "outer", "-p\r\n'@"+inner+"'\t@"+strings.ReplaceAll(inner, " ", `\ `)+"\n")
	for _, flags := range [][]string{
		{"--recursion-limit"}, {"--no-recursion-limit"}, {"--recurse-limit", "--no-recurse-limit"},
		{"--rec", "--no", "--d", "--f"}, {"--s", ".text"}, {"-rRf", "--ta=elf64-x86-64"},
		{"@" + outer}, {"@" + place(t, dir, "empty", " \n")}, {"-fa", ""}, {"-fj.text", ""},
	} {
		args := slices.Concat(flags, []string{"-e", f.Program, addr})
		want := testenv.Run(t, ".", append([]string{testenv.Tool(t, "addr2line")}, args...)...)
		if got := succeed(t, append([]string{"addr2line"}, args...)...); got != want {
			t.Errorf("%q: got\n%swant\n%s", flags, got, want)
		}
	}
}

func TestAddr2lineHelpFlags(t *testing.T) {
	for _, flag := range []string{"-h", "-H", "--help", "--he"} {
		if got := succeed(t, "addr2line", flag); !strings.HasPrefix(got, addr2lineHelp) {
			t.Errorf("%s: got %q", flag, got)
		}
	}
}

func TestAddr2lineFilesOfArguments(t *testing.T) {
	f, dir := callsFixture(t), t.TempDir()
	addr, answer := inlinedCall(f)
	saved := place(t, dir, "saved", "\ufeff-fis\r\n"+addr)
	if got := succeed(t, "addr2line", "-e", f.Program, "@"+saved, "@"+filepath.Join(dir, "absent")); got != answer+"??\n??:0\n" {
		t.Errorf("got %q", got)
	}
	t.Chdir(dir)
	place(t, dir, "loop", "@loop @loop")
	for arg, cause := range map[string]string{"@loop": "limit of 2000", "@.": "not a regular file"} {
		if got := invoke(t, "", "addr2line", arg); got.status != exitFailure || !strings.Contains(got.stderr, cause) {
			t.Errorf("%s: %+v", arg, got)
		}
	}
}
