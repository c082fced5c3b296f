package unwind_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// These tests unwind stacks that are written out word by word, through code
// that has no file and cannot be read.

const (
	code       = 0x10000 // the first of 0x10000 bytes
	trampoline = 0x30000
	stackAddr  = 0x7000_0000
	farStack   = 0x7800_0000
)

var arches = []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64}

func words(addr uint64, values ...uint64) machine.Bytes {
	b := machine.Bytes{Addr: addr}
	for _, v := range values {
		b.Data = binary.LittleEndian.AppendUint64(b.Data, v)
	}
	return b
}

// pieces is a Memory of several ranges.
type pieces []machine.Bytes

var errAbsent = errors.New("absent")

func (ps pieces) ReadMemory(p []byte, addr uint64) (int, error) {
	for i := range ps {
		if n, err := ps[i].ReadMemory(p, addr); err == nil {
			return n, nil
		}
	}
	return 0, errAbsent
}

func set(regs *machine.Regs, name string, v uint64) {
	reg, _ := regs.Arch().Reg(name)
	regs.Set(reg, v)
}

// record returns the frame pointer for a record at that word of the stack.
func record(a machine.Arch, word uint64) uint64 {
	if a == machine.RISCV64 {
		word += 2
	}
	return stackAddr + 8*word
}

// chain returns a thread whose frame pointer points to the first words of the stack.
func chain(a machine.Arch, stack ...uint64) *unwind.Thread {
	t := &unwind.Thread{
		Regs:  machine.NewRegs(a, code+0x10, stackAddr),
		Space: new(module.Space).Map(module.Mapping{Start: code, End: 2 * code}),
		Stack: words(stackAddr, stack...),
	}
	set(&t.Regs, "fp", record(a, 0))
	return t
}

// walk unwinds t with a cold cache and a warm one, and by a Cursor. They must agree.
func walk(t testing.TB, u *unwind.Unwinder, thread *unwind.Thread) ([]unwind.Frame, unwind.End) {
	t.Helper()
	frames, end := u.Append(nil, thread)
	warm, warmEnd := u.Append(make([]unwind.Frame, 1, 3), thread)
	var c unwind.Cursor
	var stepped []unwind.Frame
	for c.Reset(u, thread); c.Next(); {
		stepped = append(stepped, c.Frame())
	}
	same := func(e unwind.End) bool { return e.Reason == end.Reason && e.Addr == end.Addr }
	if !slices.Equal(frames, warm[1:]) || !slices.Equal(frames, stepped) || !same(warmEnd) || !same(c.End()) {
		t.Fatalf("cold:   %#v %v\nwarm:   %#v %v\ncursor: %#v %v", frames, end, warm[1:], warmEnd, stepped, c.End())
	}
	return frames, end
}

func pcs(frames []unwind.Frame) (list []uint64) {
	for _, f := range frames {
		list = append(list, f.PC)
	}
	return list
}

// expect holds both Append and a Cursor to the given frames and end.
func expect(t *testing.T, opts *unwind.Options, thread *unwind.Thread, reason unwind.Reason, want ...uint64) ([]unwind.Frame, unwind.End) {
	t.Helper()
	return expectFrom(t, unwind.New(opts), thread, reason, want...)
}

// expectFrom is expect for an Unwinder whose cache earlier threads have filled.
func expectFrom(t *testing.T, u *unwind.Unwinder, thread *unwind.Thread, reason unwind.Reason, want ...uint64) ([]unwind.Frame, unwind.End) {
	t.Helper()
	frames, end := walk(t, u, thread)
	if !slices.Equal(pcs(frames), want) || end.Reason != reason {
		t.Fatalf("got %x, %v (%v); want %x, %v", pcs(frames), end.Reason, end, want, reason)
	}
	return frames, end
}

func TestFramePointerEnds(t *testing.T) {
	const first, second, third = code + 0x10, code + 0x20, code + 0x30
	for _, a := range arches {
		t.Run(a.String(), func(t *testing.T) {
			whole := func() *unwind.Thread { return chain(a, record(a, 4), second, 0, 0, 0, third) }
			frames, _ := expect(t, nil, whole(), unwind.ZeroLink, first, second, third)
			want := []unwind.Frame{
				{PC: first, SP: stackAddr, Method: unwind.Registers, Exact: true},
				{PC: second, SP: stackAddr + 16, Method: unwind.FramePointer},
			}
			if a == machine.ARM64 {
				want[1].SP = 0
			}
			if !slices.Equal(frames[:2], want) || frames[1].Addr() != second-1 {
				t.Errorf("got %#v, want %#v", frames[:2], want)
			}

			expect(t, &unwind.Options{MaxFrames: 3}, whole(), unwind.ZeroLink, first, second, third)
			expect(t, &unwind.Options{MaxFrames: 2}, whole(), unwind.FrameLimit, first, second)
			expect(t, &unwind.Options{Methods: []unwind.Method{unwind.CFI}}, whole(), unwind.NoRule, first)
			expect(t, nil, chain(a, record(a, 2), second, 0, 0), unwind.ZeroLink, first, second)
			expect(t, nil, chain(a, record(a, 4), second), unwind.Truncated, first, second)
			expect(t, nil, chain(a, record(a, 0), second), unwind.NoProgress, first, second)
			expect(t, nil, chain(a, 3, second), unwind.NoRule, first, second)
			expect(t, nil, chain(a, 0, 0x4141414141), unwind.NoRule, first)

			thread := whole()
			thread.Regs = machine.NewRegs(a, first, stackAddr)
			expect(t, nil, thread, unwind.UnknownRegister, first)
			thread.Regs.SetPC(0x4141414141)
			expect(t, nil, thread, unwind.Unmapped, 0x4141414141)

			thread = whole()
			thread.Memory, thread.Stack.Data = pieces{thread.Stack}, thread.Stack.Data[:20]
			expect(t, nil, thread, unwind.ZeroLink, first, second, third)
		})
	}
}

func TestRecordedFramesComeFirst(t *testing.T) {
	kernel := []unwind.Frame{{PC: 0xffff_8000_0000_0010, Method: unwind.Recorded, Exact: true}, {PC: 0xffff_8000_0000_0020, Method: unwind.Recorded}}
	thread := chain(machine.AMD64, 0, code+0x20)
	thread.Recorded = kernel
	expect(t, nil, thread, unwind.ZeroLink, kernel[0].PC, kernel[1].PC, code+0x10, code+0x20)
	expect(t, &unwind.Options{MaxFrames: 1}, thread, unwind.FrameLimit, kernel[0].PC)
	expect(t, &unwind.Options{MaxFrames: 2}, thread, unwind.FrameLimit, kernel[0].PC, kernel[1].PC)
	expect(t, nil, &unwind.Thread{Recorded: kernel}, unwind.RecordedOnly, kernel[0].PC, kernel[1].PC)
	expect(t, nil, &unwind.Thread{}, unwind.UnknownRegister)
}

func TestSignedReturnAddresses(t *testing.T) {
	thread := chain(machine.ARM64, 0, 0x002a_5500_0000_0000|code+0x20)
	expect(t, nil, thread, unwind.ZeroLink, code+0x10, code+0x20)
	thread.PACMask = 0x007f << 48 // leaves bits that make the address no code's
	expect(t, nil, thread, unwind.NoRule, code+0x10)
}

func TestRISCVLeafKeepsItsCaller(t *testing.T) {
	// A leaf saves only s0, in the slot where others have the return address.
	thread := chain(machine.RISCV64, 0, record(machine.RISCV64, 2), 0, code+0x30)
	set(&thread.Regs, "ra", code+0x20)
	expect(t, nil, thread, unwind.ZeroLink, code+0x10, code+0x20, code+0x30)
}

// Without the file, the frame pointer may belong to some frame further up.
func TestMissingFileEndsTheStack(t *testing.T) {
	thread := chain(machine.AMD64, 0, code+0x20)
	thread.Space = new(module.Space).Map(module.Mapping{Start: code, End: 2 * code, Module: module.NewStore(nil).Module(module.Ref{Path: "/no/such/lib.so"})})
	_, end := expect(t, nil, thread, unwind.NoModule, code+0x10)
	if !errors.Is(end.Err, fs.ErrNotExist) || !strings.Contains(end.String(), "/no/such/lib.so") {
		t.Errorf("the end is %q", end)
	}
	expect(t, &unwind.Options{Methods: []unwind.Method{unwind.FramePointer}}, thread, unwind.ZeroLink, code+0x10, code+0x20)
}

// signalled returns an x86-64 thread in a handler whose signal interrupted pc, with sp and fp.
func signalled(pc, sp, fp uint64) *unwind.Thread {
	stack := make([]uint64, 2+22)
	stack[1], stack[2+15], stack[2+20], stack[2+21] = trampoline, fp, sp, pc
	thread := chain(machine.AMD64, stack...)
	thread.Memory = pieces{{Addr: trampoline, Data: []byte("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05")}}
	return thread
}

func TestSignalFrames(t *testing.T) {
	thread := signalled(code, farStack, farStack)
	expect(t, nil, thread, unwind.OtherStack, code+0x10, trampoline, code)

	thread.Memory = append(thread.Memory.(pieces), words(farStack, 0, code+0x30))
	frames, _ := expect(t, nil, thread, unwind.ZeroLink, code+0x10, trampoline, code, code+0x30)
	if want := (unwind.Frame{PC: code, SP: farStack, Method: unwind.Signal, Exact: true}); frames[2] != want || !frames[1].Exact {
		t.Errorf("got %#v", frames)
	}
	expect(t, nil, signalled(code, stackAddr+0x400, stackAddr+0x400), unwind.Truncated, code+0x10, trampoline, code)

	if frames, end := walk(t, unwind.New(nil), signalled(code, stackAddr, stackAddr)); end.Reason != unwind.NoProgress || len(frames) > 8 {
		t.Errorf("a signal frame that points to itself gave %d frames and %v", len(frames), end)
	}
}

type stepFunc func(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error)

func (f stepFunc) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	return f(regs, mem, addr)
}

func TestSteppers(t *testing.T) {
	const jit = 0x50000
	through := func(s module.Stepper) *unwind.Thread {
		thread := chain(machine.AMD64, stackAddr+16, jit+4, 0, code+0x30)
		thread.Space = thread.Space.Map(module.Mapping{Start: jit, End: jit + 0x100, Stepper: s})
		return thread
	}
	answer := func(outcome machine.Outcome, err error) stepFunc {
		return func(*machine.Regs, machine.Memory, uint64) (machine.Outcome, error) { return outcome, err }
	}
	expect(t, nil, through(answer(machine.Outermost, nil)), unwind.Complete, code+0x10, jit+4)
	expect(t, nil, through(answer(machine.Declined, nil)), unwind.ZeroLink, code+0x10, jit+4, code+0x30)
	expect(t, nil, through(answer(machine.Called, nil)), unwind.NoProgress, code+0x10, jit+4)
	expect(t, nil, through(answer(99, nil)), unwind.BadRule, code+0x10, jit+4)
	if _, end := expect(t, nil, through(answer(machine.Declined, errAbsent)), unwind.BadRule, code+0x10, jit+4); !errors.Is(end.Err, errAbsent) {
		t.Errorf("the end is %v", end)
	}
	if frames, _ := expect(t, nil, through(unwind.FramePointers{}), unwind.ZeroLink, code+0x10, jit+4, code+0x30); frames[2].Method != unwind.Custom {
		t.Errorf("got %#v", frames)
	}
	expect(t, nil, through(stepFunc(func(regs *machine.Regs, _ machine.Memory, addr uint64) (machine.Outcome, error) {
		regs.SetPC(addr + 0x1000) // shows that addr lies in the call
		regs.SetSP(regs.SP() + 16)
		return machine.Interrupted, nil
	})), unwind.Unmapped, code+0x10, jit+4, jit+0x1003)
	expect(t, nil, through(stepFunc(func(regs *machine.Regs, mem machine.Memory, _ uint64) (machine.Outcome, error) {
		_, err := mem.ReadMemory(make([]byte, 8), regs.SP()+0x100)
		return machine.Declined, err
	})), unwind.Truncated, code+0x10, jit+4)
}

func TestFramePointersAlone(t *testing.T) {
	for _, a := range arches {
		thread := chain(a, record(a, 2), code+0x20, 0, code+0x30)
		var steps []string
		for regs, outcome := thread.Regs, machine.Called; outcome == machine.Called; {
			var err error
			outcome, err = unwind.FramePointers{}.Step(&regs, &thread.Stack, regs.PC()-1)
			steps = append(steps, fmt.Sprintf("%x %d %v", regs.PC(), outcome, err))
		}
		if want := []string{"10020 1 <nil>", "10030 1 <nil>", "10030 3 <nil>"}; !slices.Equal(steps, want) {
			t.Errorf("%v: got %q, want %q", a, steps, want)
		}
	}
}

func TestCacheOfAnySizeGivesTheSameFrames(t *testing.T) {
	const depth = 5000
	var stack []uint64
	want := []uint64{code + 0x10}
	for i := range uint64(depth) {
		stack, want = append(stack, record(machine.AMD64, 2*i+2), code+8+i*8), append(want, code+8+i*8)
	}
	for _, size := range []int64{1, 50_000, 0} {
		expect(t, &unwind.Options{CacheBytes: size}, chain(machine.AMD64, stack...), unwind.Truncated, want...)
	}
}

// BenchmarkDepth shows that a frame costs the same at any depth.
func BenchmarkDepth(b *testing.B) {
	for _, depth := range []uint64{10_000, 100_000} {
		var stack []uint64
		for i := range depth {
			stack = append(stack, record(machine.AMD64, 2*i+2), code+8+i%1000*8)
		}
		thread, u, frames := chain(machine.AMD64, stack...), unwind.New(nil), make([]unwind.Frame, depth+1)
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			for b.Loop() {
				u.Append(frames[:0], thread)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(uint64(b.N)*depth), "ns/frame")
		})
	}
}

func TestThreadThatHasNotRunIsComplete(t *testing.T) {
	for a, c := range map[machine.Arch]struct{ code, number, result, stack string }{
		machine.AMD64:   {"\xb8\x38\x00\x00\x00\x0f\x05", "rcx", "rax", "rsi"},
		machine.ARM64:   {"\x01\x00\x00\xd4", "x8", "x0", "x1"},
		machine.RISCV64: {"\x73\x00\x00\x00", "a7", "a0", "a1"},
	} {
		afterClone := func(result, stack uint64) *unwind.Thread {
			thread := chain(a, 0, code+0x20)
			thread.Memory = pieces{{Addr: code + 0x10 - uint64(len(c.code)), Data: []byte(c.code)}}
			set(&thread.Regs, c.number, 220)
			set(&thread.Regs, c.result, result)
			set(&thread.Regs, c.stack, stack)
			return thread
		}
		opts := only(unwind.FramePointer)
		expect(t, opts, afterClone(0, stackAddr), unwind.Complete, code+0x10)
		expect(t, opts, afterClone(77, stackAddr), unwind.ZeroLink, code+0x10, code+0x20) // the parent
		expect(t, opts, afterClone(0, 0), unwind.ZeroLink, code+0x10, code+0x20)          // a fork
	}
}
