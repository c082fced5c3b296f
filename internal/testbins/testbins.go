// Package testbins gives tests small compiled programs of every architecture,
// each with a capture of its crash and the frames that the capture holds.
//
// The programs are freestanding, and their sources are in src. Each function
// there notes its own return address, and comments mark the lines, so that no
// expected value comes from an unwinder. "go generate" remakes the data directory
// on x86-64 Debian with gcc's cross compilers, clang, lld, llvm and qemu-user.
// The programs come out the same each time; the cores and the saved signal frames
// hold process IDs, and do not. It never touches the frozen directory.
//
// Every architecture has these fixtures, and arm64 also has calls-pac, which
// signs its return addresses:
//
//	calls-gcc       -g, unwind tables, no frame pointers; has a core
//	calls-clang     the same from clang and lld, position independent
//	calls-nodebug   without -g
//	calls-stripped  without symbols either
//	calls-fp        frame pointers and symbols, no tables
//	calls-bare      none of these
//	signals-gcc     nested signals and an alternate stack; has a core
//	signals-clang   the same from clang and lld, with frame pointers too
package testbins

//go:generate go run ../tools/genfixtures

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// A Fixture is a program that crashed.
type Fixture struct {
	Arch machine.Arch `json:"-"`
	Name string

	// Absolute paths. The captures name the program by a relative one. Core is
	// gzipped, and empty if there is none: it is the kernel's for x86-64, qemu's
	// for arm64, and written in the kernel's layout for riscv64.
	Program  string `json:"-"`
	Snapshot string `json:"-"`
	Core     string `json:"-"`

	// What the program has.
	Symbols, Lines, Tables, FramePointers bool

	BuildID string
	Bias    uint64  // what was added to the ELF file's addresses when it ran
	Frames  []Frame // innermost first, out to _start
}

// A Frame is a source-level frame as the sources have it, whether or not the
// program kept its names and lines.
type Frame struct {
	PC       uint64 // as in the process; an inlined call shares it with the next Frame
	Exact    bool   `json:",omitempty"` // an interrupted instruction or a trampoline: no call precedes it
	Function string `json:",omitempty"` // empty for a signal trampoline
	File     string `json:",omitempty"` // empty for a trampoline and for _start
	Line     int    `json:",omitempty"`
	Inlined  bool   `json:",omitempty"`
}

// String returns a name for a subtest, such as "arm64/calls-gcc".
func (f Fixture) String() string { return f.Arch.String() + "/" + f.Name }

// PCs returns the address of each machine frame, innermost first.
func (f Fixture) PCs() []uint64 {
	var pcs []uint64
	for _, frame := range f.Frames {
		if !frame.Inlined {
			pcs = append(pcs, frame.PC)
		}
	}
	return pcs
}

// All returns every fixture.
func All(t testing.TB) []Fixture { return load(t, "data") }

// Frozen returns, for each architecture, a snapshot that version 1 wrote and
// that every later version must read.
func Frozen(t testing.TB) []Fixture { return load(t, "frozen") }

// Get returns one fixture.
func Get(t testing.TB, arch machine.Arch, name string) Fixture {
	t.Helper()
	for _, f := range All(t) {
		if f.Arch == arch && f.Name == name {
			return f
		}
	}
	t.Fatalf("no fixture %v/%s", arch, name)
	return Fixture{}
}

func load(t testing.TB, set string) (all []Fixture) {
	t.Helper()
	for _, target := range testenv.Targets {
		dir := filepath.Join(testenv.Root(t), "internal", "testbins", set, target.Arch.String())
		var fixtures []Fixture
		data, err := os.ReadFile(filepath.Join(dir, "frames.json"))
		if err == nil {
			err = json.Unmarshal(data, &fixtures)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range fixtures {
			f.Arch = target.Arch
			f.Program = filepath.Join(dir, f.Name)
			f.Snapshot = f.Program + ".jsonl"
			if _, err := os.Stat(f.Program + ".core.gz"); err == nil {
				f.Core = f.Program + ".core.gz"
			}
			all = append(all, f)
		}
	}
	return all
}
