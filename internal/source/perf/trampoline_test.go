package perf_test

import (
	"fmt"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/unwind"
)

// A sample at each instruction of each version of CPython's trampoline, which was
// called with SP at 0x7010 and returns to 0x1810. A snapshot must find the same.
func TestPythonTrampolines(t *testing.T) {
	const cfa, returnAddress, stale = 0x7010, 0x1810, 0x1910
	type moment struct{ offset, depth, ra uint64 } // depth is the CFA less SP
	for _, test := range []struct {
		arch    string
		size    int
		moments []moment
	}{
		{"x86_64", 11, []moment{{0, 8, 0}, {4, 16, 0}, {6, 16, 0}, {10, 8, 0}}},
		{"x86_64", 15, []moment{{0, 8, 0}, {4, 8, 0}, {8, 16, 0}, {10, 16, 0}, {14, 8, 0}}},
		{"riscv64", 12, []moment{{0, 0, returnAddress}, {2, 16, returnAddress}, {4, 16, returnAddress}, {6, 16, stale}, {8, 16, returnAddress}, {10, 0, returnAddress}}},
		{"riscv64", 24, []moment{{0, 0, returnAddress}, {4, 16, returnAddress}, {8, 16, returnAddress}, {12, 16, stale}, {16, 16, returnAddress}, {20, 0, returnAddress}}},
	} {
		for _, m := range test.moments {
			pc, sp := 0x1000+m.offset, cfa-m.depth
			e := &perftest.Event{Fields: perftest.DWARF, RegsMask: 0b11 << 7, StackRoom: 64}
			regs := []uint64{sp, pc}
			stack := capturetest.Words(stale, returnAddress, 0, 0)
			if test.arch == "riscv64" {
				e.RegsMask, regs = 0b111, []uint64{pc, m.ra, sp}
				if notYetSaved := m.offset*6 == uint64(test.size); notYetSaved {
					stack = capturetest.Words(stale, stale, 0, 0)
				}
			}
			rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: test.arch}
			rec.Add(e.Mmap(perftest.Mmap{Time: 1, PID: 7, Start: 0x1000, Len: 0x1000, Path: "//anon"}),
				e.Sample(perftest.Sample{Time: 2, PID: 7, TID: 7, Regs: regs, Stack: stack[16-m.depth:]}))
			root := t.TempDir()
			capturetest.PutFile(t, root+"/tmp/perf-7.map", fmt.Appendf(nil, "1000 %x py::f:a.py\n", test.size))

			recorded := capturetest.ReadStream(t, rec.File(), capture.Options{Root: root}).Only(t)
			saved := capturetest.ReadStream(t, capturetest.SnapshotOf(t, recorded), capture.Options{}).Only(t)
			for _, s := range []*capture.Sample{recorded, saved} {
				frames, _ := perfUnwinder.Append(nil, &s.Thread)
				if len(frames) < 2 || frames[1] != (unwind.Frame{PC: returnAddress, SP: cfa, Method: unwind.Custom}) {
					t.Errorf("%s, byte %d of %d: got %+v", test.arch, m.offset, test.size, frames)
				}
			}
		}
	}
}

// Only a Resolver's offsets show that a sample is at a function's first instruction.
func TestSnapshotKeepsTheStartOfAFunction(t *testing.T) {
	e := &perftest.Event{Fields: perftest.DWARF, RegsMask: 0b111 << 6, StackRoom: 64}
	rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: "x86_64"}
	rec.Add(e.Mmap(perftest.Mmap{Time: 1, PID: 7, Start: 0x1000, Len: 0x1000, Path: "//anon"}),
		e.Sample(perftest.Sample{Time: 2, PID: 7, TID: 7, Regs: []uint64{0x7008, 0x7000, 0x1000}, Stack: capturetest.Words(0x1110, 0, 0x1210)}))
	root := t.TempDir()
	capturetest.PutFile(t, root+"/tmp/perf-7.map", []byte("1000 100 leaf\n1100 100 caller\n1200 100 root\n"))
	recorded := capturetest.ReadStream(t, rec.File(), capture.Options{Root: root}).Only(t)
	readPerf(t, capturetest.SnapshotOf(t, recorded), capture.Options{}).check(t, "", "leaf caller root")
}
