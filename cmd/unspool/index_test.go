package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

// useEmptyCache gives the commands a cache directory of their own, on any host.
func useEmptyCache(t *testing.T) string {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	dir, err := indexCache()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAddr2lineTakesAnIndex(t *testing.T) {
	useEmptyCache(t)
	for _, name := range []string{"calls-gcc", "calls-nodebug"} {
		program, index := testbins.Get(t, machine.AMD64, name).Program, filepath.Join(t.TempDir(), "saved")
		succeed(t, "index", program, "-o", index)
		if succeed(t, "index", program, "-o", "-") != contentOf(t, index) {
			t.Error("standard output gets other bytes")
		}
		questions := []string{"outer+4", "main", "nothing"}
		for addr := range 0x300 {
			questions = append(questions, fmt.Sprintf("%x", addr), fmt.Sprintf("%x", 0x400100+addr))
		}
		for _, flags := range [][]string{{"-afi"}, {"-Cfps"}, {"-fi", "-j", ".text"}} {
			ask := func(file string) string {
				return succeed(t, append(append([]string{"addr2line", "-e", file}, flags...), questions...)...)
			}
			if got, want := ask(index), ask(program); got != want || !strings.Contains(got, "outer") {
				t.Errorf("%s %v: the index gives\n%s\nand the program\n%s", name, flags, got, want)
			}
		}
	}
}

func TestAddr2lineTakesGSYM(t *testing.T) {
	f, gsym := callsFixture(t), filepath.Join(t.TempDir(), "saved")
	succeed(t, "index", "--format", "gsym", f.Program, "-o", gsym)
	got := succeed(t, "addr2line", "-fs", "-e", gsym, fmt.Sprintf("%x", f.Frames[0].PC), "outer")
	if want := fmt.Sprintf("fault\ncalls.c:%d\nouter\n", f.Frames[0].Line); !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStackFindsTheCachedIndex(t *testing.T) {
	f, cache := callsFixture(t), useEmptyCache(t)
	want := succeed(t, "stack", "-q", f.Snapshot)
	path := filepath.Join(cache, f.BuildID+".index")
	if got := invoke(t, "", "index", f.Program); got.stderr != "unspool: saved "+path+"\n" {
		t.Fatalf("got %+v", got)
	}
	if got := invoke(t, "", "stack", "-q", f.Snapshot); got != (outcome{stdout: want}) {
		t.Errorf("with the index: got %+v, want %q", got, want)
	}

	alone := place(t, t.TempDir(), "alone.jsonl", strings.ReplaceAll(contentOf(t, f.Snapshot), "calls-gcc", "gone"))
	got := invoke(t, "", "stack", "-q", alone)
	if !strings.Contains(got.stdout, "in fault at") || !strings.Contains(got.stdout, "Stack ends early") || !strings.Contains(got.stderr, "an index names its code") {
		t.Errorf("without the program: got %+v", got)
	}

	place(t, cache, filepath.Base(path), contentOf(t, path)[:500])
	got = invoke(t, "", "stack", "-q", f.Snapshot)
	if got.stdout != want || strings.Count(got.stderr, "\n") != 1 || !strings.Contains(got.stderr, path+": the index is damaged") {
		t.Errorf("with half an index: got %+v", got)
	}
	if got := invoke(t, "", "addr2line", "-e", path, "0"); got.status != exitFailure || !strings.Contains(got.stderr, "cut short") {
		t.Errorf("addr2line on half an index: got %+v", got)
	}
}

func TestIndexRefusals(t *testing.T) {
	useEmptyCache(t)
	f, dir := callsFixture(t), t.TempDir()
	out, saved := filepath.Join(dir, "out"), filepath.Join(dir, "saved")
	succeed(t, "index", f.Program, "-o", saved)
	for _, c := range []struct {
		args   []string
		status int
		words  string
	}{
		{nil, exitUsage, "name a program"},
		{[]string{f.Program, "--format", "gsym"}, exitUsage, "needs -o FILE"},
		{[]string{f.Program, f.Program, "-o", out}, exitUsage, "must be a directory"},
		{[]string{f.Program, "-o", f.Program}, exitUsage, "overwrite"},
		{[]string{saved, "-o", out}, exitFailure, "already"},
		{[]string{f.Snapshot, f.Program, "-o", dir}, exitFailure, "not an ELF file"},
	} {
		if got := invoke(t, "", append([]string{"index"}, c.args...)...); got.status != c.status || !strings.Contains(got.stderr, c.words) {
			t.Errorf("%q: got %+v, want status %d and %q", c.args, got, c.status, c.words)
		}
	}
	// The good file that followed a bad one was saved, and nothing else.
	left, _ := os.ReadDir(dir)
	if len(left) != 2 || contentOf(t, filepath.Join(dir, f.BuildID+".index")) != contentOf(t, saved) {
		t.Errorf("%v are left", left)
	}
}
