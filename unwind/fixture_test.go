package unwind_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// crashed returns the thread in a fixture's snapshot.
func crashed(t testing.TB, store *module.Store, f testbins.Fixture) *unwind.Thread {
	t.Helper()
	r, err := capture.Open(f.Snapshot, store, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		return &s.Clone().Thread
	}
	t.Fatalf("%v has no sample", f)
	return nil
}

func only(methods ...unwind.Method) *unwind.Options { return &unwind.Options{Methods: methods} }

func TestEachMethodAlone(t *testing.T) {
	store := module.NewStore(nil)
	for _, f := range testbins.All(t) {
		t.Run(f.String(), func(t *testing.T) {
			thread := crashed(t, store, f)
			expect(t, nil, thread, unwind.Complete, f.PCs()...)
			expect(t, only(unwind.Instructions, unwind.Signal), thread, unwind.Complete, f.PCs()...)
			if f.Tables {
				expect(t, only(unwind.CFI, unwind.Signal), thread, unwind.Complete, f.PCs()...)
			}
			if f.Name == "calls-fp" {
				want := f.PCs()
				if f.Arch == machine.RISCV64 { // GCC put the fault after the reload of s0
					want = slices.Delete(want, 1, 2)
				}
				expect(t, only(unwind.FramePointer), thread, unwind.ZeroLink, want...)
			}
		})
	}
}

func TestStackEndsAtATrampolineThatNoAllowedMethodKnows(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "signals-gcc") // its trampoline follows _start
	for _, m := range []unwind.Method{unwind.CFI, unwind.Instructions} {
		expect(t, only(m), crashed(t, module.NewStore(nil), f), unwind.NoRule, f.PCs()[:3]...)
	}
}

func TestWarmUnwindDoesNotAllocate(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector makes sync.Pool drop what it is given")
	}
	store, u, frames := module.NewStore(nil), unwind.New(nil), make([]unwind.Frame, 0, 64)
	c := new(unwind.Cursor)
	for _, f := range testbins.All(t) {
		whole := crashed(t, store, f)
		cut := *whole
		cut.Stack.Data, cut.Memory = cut.Stack.Data[:len(cut.Stack.Data)/4], nil
		if n := testing.AllocsPerRun(20, func() {
			u.Append(frames, whole)
			u.Append(frames, &cut)
			for c.Reset(u, whole); c.Next(); {
				frames[:1][0] = c.Frame()
			}
		}); n != 0 {
			t.Errorf("%v: %v allocations", f, n)
		}
	}
}

func TestCursorRegisters(t *testing.T) {
	store := module.NewStore(nil)
	for a, scratch := range map[machine.Arch]string{machine.AMD64: "rdi", machine.ARM64: "x0", machine.RISCV64: "a0"} {
		thread := crashed(t, store, testbins.Get(t, a, "signals-gcc"))
		arg, _ := a.Reg(scratch)
		var c unwind.Cursor
		var cfa uint64
		for c.Reset(unwind.New(nil), thread); c.Next(); {
			f, regs := c.Frame(), c.Regs()
			_, known := regs.Get(arg)
			if interrupted := f.Method == unwind.Registers || f.Method == unwind.Signal; known != interrupted {
				t.Errorf("%v: in %#v, whether %s is known is %v", a, f, scratch, known)
			}
			if regs.PC() != f.PC || regs.SP() != f.SP || f.Method != unwind.Registers && cfa != f.SP || c.End().Reason != 0 {
				t.Errorf("%v: %#v has pc %#x and sp %#x, after CFA %#x", a, f, regs.PC(), regs.SP(), cfa)
			}
			cfa, _ = c.CFA()
		}
		if c.End().Reason != unwind.Complete || c.Next() {
			t.Errorf("%v: %v", a, c.End())
		}
	}
}

// withImage returns thread with other bytes in place of its program.
func withImage(store *module.Store, thread unwind.Thread, image []byte) *unwind.Thread {
	m := store.Image("image", bytes.NewReader(image), int64(len(image)))
	for mapping := range thread.Space.All() {
		if mapping.Module != nil {
			mapping.Module = m
			thread.Space = thread.Space.Map(mapping)
		}
	}
	return &thread
}

func readProgram(t testing.TB, f testbins.Fixture) []byte {
	image, err := os.ReadFile(f.Program)
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func TestDamagedFile(t *testing.T) {
	store, f := module.NewStore(nil), testbins.Get(t, machine.AMD64, "calls-gcc")
	thread, image := crashed(t, store, f), readProgram(t, f)
	parsed, err := elf.Open(f.Program)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = parsed.Close() }()
	image[parsed.Section(".eh_frame").Offset+8] = 9 // the version of the first CIE
	image[parsed.Section(".eh_frame").Offset+8+4+uint64(binary.LittleEndian.Uint32(image[parsed.Section(".eh_frame").Offset:]))] ^= 0xff

	expect(t, nil, withImage(store, *thread, image), unwind.Complete, f.PCs()...)
	if _, end := walk(t, unwind.New(only(unwind.CFI)), withImage(store, *thread, image)); end.Reason != unwind.BadRule {
		t.Errorf("with only the damaged table: %v", end)
	}
	expect(t, nil, withImage(store, *thread, readProgram(t, testbins.Get(t, machine.ARM64, "calls-gcc"))), unwind.NoModule, f.PCs()[0])
	expect(t, nil, withImage(store, *thread, image[:50]), unwind.NoModule, f.PCs()[0])
}

// A scrambler makes arbitrary threads in the fixtures' address spaces.
type scrambler struct {
	threads []*unwind.Thread
	u       *unwind.Unwinder
}

func newScrambler(t testing.TB) *scrambler {
	s, store := &scrambler{u: unwind.New(&unwind.Options{MaxFrames: 500, CacheBytes: 1 << 17})}, module.NewStore(nil)
	for _, f := range testbins.All(t) {
		s.threads = append(s.threads, crashed(t, store, f))
	}
	return s
}

// check changes one thread as edits say, four bytes to an edit, and unwinds it.
// Values that point into the code or the stack get furthest, so most are those.
func (s *scrambler) check(t *testing.T, which uint8, edits []byte) {
	thread := *s.threads[int(which)%len(s.threads)]
	pc, sp, stack := thread.Regs.PC(), thread.Regs.SP(), slices.Clone(thread.Stack.Data)
	for ; len(edits) >= 4; edits = edits[4:] {
		kind, place, delta := edits[0], int(edits[1]), uint64(int16(binary.LittleEndian.Uint16(edits[2:])))
		value := [...]uint64{pc + delta%1024 - 512, sp + delta%1024&^7, sp + delta, delta}[kind%4]
		switch kind / 4 % 8 {
		case 0:
			thread.Regs.SetPC(value)
		case 1, 2:
			thread.Regs.Set(machine.Reg(place%32), value)
		case 3:
			thread.Regs.Forget(machine.Reg(place % 32))
		case 4:
			stack = stack[:len(stack)*place/255]
		default:
			if len(stack) >= 8 {
				binary.LittleEndian.PutUint64(stack[place%(len(stack)/8)*8:], value)
			}
		}
	}
	thread.Stack.Data = stack
	frames, end := walk(t, s.u, &thread)
	if len(frames) == 0 || end.Reason == 0 {
		t.Fatalf("got %#v, %v", frames, end)
	}
}

func TestAppendAndCursorAgreeOnScrambledThreads(t *testing.T) {
	s, rng := newScrambler(t), rand.NewChaCha8([32]byte{})
	for i := range 20_000 {
		edits := make([]byte, 4*(1+i%12))
		_, _ = rng.Read(edits)
		s.check(t, uint8(rng.Uint64()), edits)
	}
}

func FuzzThread(f *testing.F) {
	s := newScrambler(f)
	for i := range s.threads {
		f.Add(uint8(i), []byte{20, 3, 16, 2, 5, 6, 64, 0})
	}
	f.Fuzz(s.check)
}
