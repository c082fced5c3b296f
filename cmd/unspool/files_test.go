package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// strandedCore returns a fixture, and a copy of its core that lies away from its program.
func strandedCore(t *testing.T, arch machine.Arch) (f testbins.Fixture, core string) {
	f = testbins.Get(t, arch, "calls-gcc")
	return f, place(t, t.TempDir(), "core", contentOf(t, f.Core))
}

// foldedCalls returns the innermost n calls of a fixture as the folded format has them.
func foldedCalls(f testbins.Fixture, n int) string {
	var names []string
	for _, frame := range slices.Backward(f.Frames[:n]) {
		names = append(names, frame.Function)
	}
	return strings.Join(names, ";") + " 1\n"
}

func nestedDir(t *testing.T) (top, bottom string) {
	top = t.TempDir()
	bottom = filepath.Join(top, "release", "linux")
	if err := os.MkdirAll(bottom, 0o755); err != nil {
		t.Fatal(err)
	}
	return top, bottom
}

func TestFilesAreMatchedByBuildID(t *testing.T) {
	for _, arch := range []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64} {
		f := testbins.Get(t, arch, "calls-gcc")
		snapshot := place(t, t.TempDir(), "saved", contentOf(t, f.Snapshot))
		top, bottom := nestedDir(t)
		place(t, bottom, "renamed", contentOf(t, f.Program))
		place(t, top, "calls-gcc", contentOf(t, testbins.Get(t, arch, "calls-clang").Program))
		place(t, top, "notes.txt", "not a program")
		_ = os.Symlink(top, filepath.Join(bottom, "loop")) // not every host has links

		got := invoke(t, "", "stack", "-q", "--format", "folded", "--files", top, snapshot)
		if !strings.HasSuffix(got.stdout, foldedCalls(f, len(f.Frames))) || got.stderr != "" {
			t.Errorf("%v: %+v", arch, got)
		}
	}
}

func TestDebugFileOrIndexAloneNamesFrames(t *testing.T) {
	for _, arch := range []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64} {
		for _, name := range []string{"calls-gcc", "calls-clang"} {
			f := testbins.Get(t, arch, name)
			snapshot := place(t, t.TempDir(), "saved", contentOf(t, f.Snapshot))
			check := func(flag, dir string) {
				got := invoke(t, "", "stack", "-q", "--format", "folded", flag, dir, snapshot)
				if !strings.HasSuffix(got.stdout, foldedCalls(f, 1)) || !strings.Contains(got.stderr, "names its code, but cannot unwind it") {
					t.Errorf("%v, %s: %+v", f, flag, got)
				}
			}
			top, bottom := nestedDir(t)
			succeed(t, "index", f.Program, "-o", filepath.Join(bottom, "names"))
			check("--files", top)

			top, bottom = nestedDir(t)
			testenv.Run(t, bottom, testenv.Tool(t, "llvm-objcopy-19"), "--only-keep-debug", f.Program, "symbols")
			check("--files", top)
			check("--debug-dir", top)
		}
	}
}

func TestNoFlagIsDroppedInSilence(t *testing.T) {
	f, core := strandedCore(t, machine.AMD64)
	other := testbins.Get(t, machine.AMD64, "calls-clang").Program
	dir := t.TempDir()
	text := place(t, t.TempDir(), "text", "words")
	for warning, args := range map[string][]string{
		dir + " is not used: it holds no program":           {"stack", "--files", dir, f.Core},
		text + " is not used: " + text:                      {"snapshot", "--files", text, f.Core},
		other + " is not used: it has none of the build":    {"stack", "--exe", other, "--exe", f.Program, core},
		"--sysroot " + dir + " is not used":                 {"stack", "--sysroot", dir, "--sysroot", "/", f.Core},
		text + " is not used: it names the kernel frames":   {"stack", "--kallsyms", text, f.Core},
		other + " is not used: --exe, --sysroot and":        {"doctor", "--exe", other, f.Program},
		other + " is not used: it has none of the build ID": {"addr2line", "--files", other, "-e", f.Program, "0"},
		other + " is not used: it has none":                 {"cfi", "--files", other, f.Program},
	} {
		if got := invoke(t, "", args...); got.status != exitOK || !strings.Contains(got.stderr, warning) {
			t.Errorf("%q: status %d, and no %q in %s", args, got.status, warning, got.stderr)
		}
	}
	if got := invoke(t, "", "stack", "--files", filepath.Join(dir, "typo"), core); got.status != exitUsage {
		t.Errorf("a path that is not there: %+v", got)
	}
}

func TestExeMayBeRepeated(t *testing.T) {
	f, core := strandedCore(t, machine.AMD64)
	other := testbins.Get(t, machine.AMD64, "calls-clang").Program
	got := succeed(t, "stack", "--format", "folded", "--exe", f.Program, "--exe", other, core)
	if !strings.HasSuffix(got, foldedCalls(f, len(f.Frames))) {
		t.Errorf("the first --exe is not used: %s", got)
	}
}
