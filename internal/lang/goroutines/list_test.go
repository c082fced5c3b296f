package goroutines

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
)

// A made heap has these parts, in one small range of memory.
const (
	base       = 0x10000
	allgsAt    = base // the slice
	allglenAt  = base + 0x18
	reasonsAt  = base + 0x20 // two strings
	arrayAt    = base + 0x40 // three pointers
	textAt     = base + 0x60 // the first wait reason
	panicAt    = base + 0x80
	typeAt     = base + 0xe0 // string's
	firstG     = base + 0x110
	gSize      = 0x140
	madeGs     = 3
	stackAt    = firstG + madeGs*gSize // shared by them all
	madeSize   = stackAt + 0x40 - base
	mainPC     = 0x400000
	closurePC  = 0x400100
	switchPC   = 0x400200
	madeLayout = 4
)

type madeHeap struct{ machine.Bytes }

func (m *madeHeap) put(addr uint64, words ...uint64) {
	for i, word := range words {
		le.PutUint64(m.Data[addr-base+uint64(i)*wordSize:], word)
	}
}

func gAt(i uint64) uint64 { return firstG + i*gSize }

// newMadeHeap has the goroutines 1 to 3, which wait. The first is panicking.
func newMadeHeap() *madeHeap {
	m := &madeHeap{machine.Bytes{Addr: base, Data: make([]byte, madeSize)}}
	l := &layouts[madeLayout]
	m.put(allgsAt, arrayAt, madeGs, madeGs, madeGs)
	m.put(reasonsAt+stringSize, textAt, uint64(len(firstWaitReason)))
	copy(m.Data[textAt-base:], firstWaitReason)
	for i := range uint64(madeGs) {
		g := gAt(i)
		m.put(arrayAt+i*wordSize, g)
		m.put(g+l.g.stackLo, stackAt, stackAt+0x40)
		m.put(g+l.g.schedSP, stackAt+0x10, mainPC+5, g)
		m.put(g+l.g.status, stateWaiting, i+1)
		m.put(g+l.g.waitReason, 1)
		m.put(g+l.g.gopc, mainPC+9)
		m.put(g+l.g.startPC, mainPC)
	}
	m.put(firstG+l.g.panic, panicAt)
	m.put(panicAt+l.panic.arg, typeAt, reasonsAt+stringSize)
	const kindString = 24
	m.put(typeAt+typeSize, stringSize, 0, kindString<<56)
	m.put(stackAt+0x10, closurePC, textAt, 2)
	return m
}

// madeImage is the file of a made heap's program.
type madeImage struct{}

func (madeImage) variablesOf(...string) []uint64 { return []uint64{allgsAt, allglenAt, reasonsAt} }

func (madeImage) functionAt(pc uint64) (string, uint64) {
	return map[uint64]string{mainPC: "runtime.main", closurePC: "runtime.throw.func1", switchPC: "runtime.systemstack_switch"}[pc], pc
}

func (madeImage) ReadMemory([]byte, uint64) (int, error) { return 0, io.EOF }

func madeProgram() *program { return &program{layout: &layouts[madeLayout], image: madeImage{}} }

func TestDamagedHeap(t *testing.T) {
	g := &layouts[madeLayout].g
	for name, c := range map[string]struct {
		addr    uint64
		words   []uint64
		wantIDs []uint64
		problem string
	}{
		"whole":                  {base, nil, []uint64{1, 2, 3}, ""},
		"one has ended":          {gAt(1) + g.status, []uint64{stateDead}, []uint64{1, 3}, ""},
		"one is being scanned":   {gAt(1) + g.status, []uint64{stateWaiting | stateScanBit}, []uint64{1, 2, 3}, ""},
		"allglen lags":           {allglenAt, []uint64{2}, []uint64{1, 2, 3}, ""},
		"last is not stored yet": {arrayAt + 16, []uint64{0}, []uint64{1, 2}, ""},
		"allglen disagrees":      {allglenAt, []uint64{77}, nil, errNoList.Error()},
		"repeated entry":         {arrayAt + 8, []uint64{firstG}, []uint64{1, 3}, "1 damaged or repeated record"},
		"wild entry":             {arrayAt + 8, []uint64{1 << 40}, []uint64{1, 3}, "1 record that the capture does not hold"},
		"overwritten g":          {gAt(2) + g.schedG, []uint64{0x41414141}, []uint64{1, 2}, "1 damaged"},
		"unknown state":          {gAt(2) + g.status, []uint64{99}, []uint64{1, 2}, "1 damaged"},
		"wild stack pointer":     {gAt(2) + g.schedSP, []uint64{8}, []uint64{1, 2, 3}, "no frames for 1 goroutine"},
		"foreign layout":         {firstG + g.startPC, []uint64{0}, []uint64{1, 2, 3}, "creators are left out"},
		"endless list":           {allgsAt + 8, []uint64{1 << 31, 1 << 31, 1 << 31}, []uint64{1, 2, 3}, "which is the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMadeHeap()
			m.put(c.addr, c.words...)
			all, problems := newHeap(madeProgram(), m).goroutines()
			var ids []uint64
			for _, g := range all {
				ids = append(ids, g.ID)
				if g.State != "waiting" || g.WaitReason != firstWaitReason {
					t.Errorf("got %+v", g.Goroutine)
				}
			}
			if !slices.Equal(ids, c.wantIDs) || (c.problem == "") != (problems == nil) || !strings.Contains(fmt.Sprint(problems), c.problem) {
				t.Errorf("got %v and %q, want %v and %q", ids, problems, c.wantIDs, c.problem)
			}
		})
	}
}

func TestCycleOfPanics(t *testing.T) {
	m := newMadeHeap()
	m.put(panicAt+layouts[madeLayout].panic.link, panicAt)
	h := newHeap(madeProgram(), m)
	if got, want := h.panicMessage(firstG, stackAt+8), "panic: "+firstWaitReason; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := h.panicMessage(firstG, base); got != "" {
		t.Errorf("got %q from a g that the frame is not of", got)
	}
}

func TestRunningGoroutineHasNoStaleRegisters(t *testing.T) {
	m, g := newMadeHeap(), &layouts[madeLayout].g
	for i := range uint64(madeGs) {
		m.put(gAt(i)+g.status, stateRunning)
	}
	m.put(gAt(0)+g.syscallPC, mainPC+5) // it has come back from a system call
	m.put(gAt(1)+g.schedPC, switchPC)   // and this one from C
	if all, _ := newHeap(madeProgram(), m).goroutines(); all[0].sp != 0 || all[1].sp != 0 || all[2].sp == 0 {
		t.Errorf("got %+v, want only the last to have a stack pointer", all)
	}
}

func TestVersions(t *testing.T) {
	for version, want := range map[string]string{
		"go1.22.0": "go1.22", "go1.27rc1": "go1.27", "go1.25.1 X:jsonv2": "go1.25", "go1.26.1-X:nodwarf5": "go1.26",
		"go1.21.13": "", "go1.28.0": "", "go1.27-devel_0123abc Mon": "", "devel go1.26-0123abc": "", "": "",
	} {
		l, err := layoutOf(version)
		if (err != nil) != (want == "") || (err == nil && l.release != want) {
			t.Errorf("%q: got %v, %v; want %q", version, l, err, want)
		}
	}
}

// FuzzHeap reads any bytes as a heap, and as code.
func FuzzHeap(f *testing.F) {
	f.Add(newMadeHeap().Data, true)
	f.Add(newMadeHeap().Data, false)
	f.Fuzz(func(t *testing.T, data []byte, live bool) {
		mem := &machine.Bytes{Addr: base, Data: data}
		runtime := goRuntime{listsGoroutines: true, programs: []*program{madeProgram()}}
		samples := runtime.Read(&lang.Process{Arch: machine.AMD64, Memory: mem, Live: live, StackBytes: 256, Warn: func(error) {}})
		var s source.Sample
		for last := uint64(0); samples.Next(&s) == nil; last = s.Goroutine.ID {
			if s.Goroutine.ID < last || s.Goroutine.State == "" {
				t.Fatalf("got %+v after goroutine %d", s.Goroutine, last)
			}
		}
		h := newHeap(madeProgram(), mem)
		message := h.panicMessage(firstG, stackAt+8) + h.fatalMessage("runtime.throw", stackAt, stackAt+0x40)
		if len(message) > 2*maxPanics*maxText {
			t.Fatalf("a message of %d bytes", len(message))
		}
		for _, arch := range []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64} {
			references(arch, data, base)
		}
	})
}
