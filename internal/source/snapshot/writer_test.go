package snapshot_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// The Writer has cached the rules of the first thread, so unwinding the second
// reads no code. Its sample needs that code all the same.
func TestSnapshotKeepsGeneratedCodeForEveryThread(t *testing.T) {
	const code, stack = 0x10000, 0x20000
	generated := []byte{
		0xe8, 0x01, 0, 0, 0, // 0: call 6
		0xc3,                   // 5: ret
		0x48, 0x83, 0xec, 0x18, // 6: sub rsp, 24
		0x48, 0x83, 0xc4, 0x18, // 10: add rsp, 24
		0xc3, // 14: ret
	}
	regs := map[string]uint64{"rip": code + 10, "rsp": stack}
	core := coretest.Core{
		Arch:    machine.AMD64,
		Threads: []coretest.Thread{{TID: 1, Regs: regs}, {TID: 2, Regs: regs}},
		Segments: []coretest.Segment{
			{Start: code, End: code + 0x1000, Flags: elf.PF_R | elf.PF_X, Data: generated},
			{Start: stack, End: stack + 0x1000, Flags: elf.PF_R | elf.PF_W, Data: capturetest.Words(1, 2, 3, code+5)},
		},
	}
	saved := capturetest.ReadStream(t, capturetest.SnapshotOf(t, capturetest.ReadStream(t, core.Bytes(), capture.Options{}).Samples...), capture.Options{})
	if len(saved.Samples) != 2 {
		t.Fatalf("got %d samples and error %v", len(saved.Samples), saved.Err)
	}
	for _, s := range saved.Samples {
		if pcs, end := capturetest.Walk(s); !slices.Equal(pcs, []uint64{code + 10, code + 5}) {
			t.Errorf("thread %d has the frames %#x (%v)", s.TID, pcs, end)
		}
	}
}

// The stack leaves its segment and ends for want of a file. A reader who has
// that file needs the memory at the last frame.
func TestSnapshotKeepsMemoryBeyondABrokenStack(t *testing.T) {
	const code, library, stack, otherStack = 0x10000, 0x18000, 0x20000, 0x30000
	beyond := slices.Concat(capturetest.Words(0, library+8), make([]byte, 0x2000-16), capturetest.Words(42))
	core := coretest.Core{
		Arch:    machine.AMD64,
		Threads: []coretest.Thread{{Regs: map[string]uint64{"rip": code, "rsp": stack, "rbp": otherStack}}},
		Segments: []coretest.Segment{
			{Start: code, End: code + 0x1000, Flags: elf.PF_X},
			{Start: library, End: library + 0x1000, Flags: elf.PF_X, Path: "/no/such/lib.so"},
			{Start: stack, End: stack + 0x1000, Flags: elf.PF_R | elf.PF_W, Data: capturetest.Words(0)},
			{Start: otherStack, End: otherStack + 0x3000, Flags: elf.PF_R | elf.PF_W, Data: beyond},
		},
	}
	s := capturetest.ReadStream(t, capturetest.SnapshotOf(t, capturetest.ReadStream(t, core.Bytes(), capture.Options{}).Only(t)), capture.Options{}).Only(t)
	if pcs, end := capturetest.Walk(s); len(pcs) != 2 || end.Reason != unwind.NoModule {
		t.Fatalf("got %#x (%v)", pcs, end)
	}
	got := make([]byte, 8)
	if _, err := s.Thread.Memory.ReadMemory(got, otherStack+0x2000); err != nil || !bytes.Equal(got, capturetest.Words(42)) {
		t.Errorf("two pages above the last frame, the snapshot has %x, %v", got, err)
	}
}

// failingOnce is a destination whose first write fails.
type failingOnce struct{ writes int }

var errDiskFull = errors.New("disk full")

func (f *failingOnce) Write(p []byte) (int, error) {
	f.writes++
	if f.writes == 1 {
		return 0, errDiskFull
	}
	return len(p), nil
}

// The write that failed held the process object, without which later samples mean nothing.
func TestWriterStopsAtItsFirstError(t *testing.T) {
	var out failingOnce
	w := capture.NewWriter(&out)
	s := &capture.Sample{Thread: unwind.Thread{Regs: machine.NewRegs(machine.AMD64, 1, 2)}}
	for range 2 {
		if err := w.Write(s); !errors.Is(err, errDiskFull) || out.writes != 1 {
			t.Errorf("got %v after %d writes", err, out.writes)
		}
	}
}
