package gorule

import "example.com/unspool/internal/unwinding/rule"

// This file reads the runtime's structures (runtime/runtime2.go) from a capture. A g
// is a goroutine and an m is a thread. Each m has two more g's that only describe
// stacks: g0 for its system stack, and gsignal for the one on which it takes signals.
// g.sched holds the registers with which a goroutine last left its stack.

// These offsets have been the same since Go 1.16.
const (
	gStackLo = 0  // g.stack.lo
	gStackHi = 8  // g.stack.hi
	gM       = 48 // g.m
	gSchedSP = 56 // g.sched.sp
	gSchedPC = 64 // g.sched.pc
	mG0      = 0  // m.g0
)

// A layout holds the offsets that moved when Go 1.25 took a field out of g.sched.
type layout struct {
	mGSignal uint64 // m.gsignal
	mCurG    uint64 // m.curg
	gSchedLR uint64 // g.sched.lr
	gSchedBP uint64 // g.sched.bp
}

var layouts = [...]layout{
	{mGSignal: 72, mCurG: 184, gSchedLR: 88, gSchedBP: 96},  // from Go 1.25
	{mGSignal: 80, mCurG: 192, gSchedLR: 96, gSchedBP: 104}, // up to Go 1.24
}

// A thread is what matters here of an m.
type thread struct {
	g0        uint64
	goroutine uint64 // m.curg, which is 0 if the thread runs none
	layout
}

// runtimeMemory is the memory of a Go program.
type runtimeMemory struct{ *rule.Memory }

// pointer returns the word at addr, or 0 if it is not in the capture.
func (mem runtimeMemory) pointer(addr uint64) uint64 {
	word, _ := mem.Word(addr)
	return word
}

// stackHolds reports whether sp lies within the stack of g.
func (mem runtimeMemory) stackHolds(g, sp uint64) bool {
	return mem.pointer(g+gStackLo) <= sp && sp <= mem.pointer(g+gStackHi)
}

// threadOf returns the thread of g, which is the value of the g register. Assembly may
// have put that register to other use, so the structures must point back at each other.
func (mem runtimeMemory) threadOf(g uint64) (thread, bool) {
	if g == 0 {
		return thread{}, false
	}
	m := mem.pointer(g + gM)
	if m == 0 {
		return thread{}, false
	}
	offsets, ok := mem.layoutOf(m)
	if !ok {
		return thread{}, false
	}
	goroutine, ok := mem.Word(m + offsets.mCurG)
	if !ok {
		return thread{}, false
	}
	g0 := mem.pointer(m + mG0)
	if g != g0 && g != goroutine {
		return thread{}, false
	}
	if goroutine != 0 && mem.pointer(goroutine+gM) != m {
		return thread{}, false
	}
	return thread{g0: g0, goroutine: goroutine, layout: offsets}, true
}

// g.lockedm lies between these offsets in every release, and no other field points to an m.
const lockedMFrom, lockedMTo = 184, 256

// lockedThreadOf returns the thread of a goroutine that is parked, but that only one
// thread may run. So it is with any that C has called.
func (mem runtimeMemory) lockedThreadOf(g uint64) (thread, bool) {
	if m, ok := mem.Word(g + gM); g == 0 || !ok || m != 0 {
		return thread{}, false
	}
	for offset := uint64(lockedMFrom); offset < lockedMTo; offset += 8 {
		m := mem.pointer(g + offset)
		if m == 0 {
			continue
		}
		g0 := mem.pointer(m + mG0)
		if offsets, ok := mem.layoutOf(m); ok && g0 != 0 && mem.pointer(g0+gM) == m {
			return thread{g0: g0, goroutine: g, layout: offsets}, true
		}
	}
	return thread{}, false
}

// layoutOf tells the layout from the place of gsignal, which every m has, and which
// points back at it.
func (mem runtimeMemory) layoutOf(m uint64) (layout, bool) {
	for _, candidate := range layouts {
		gsignal := mem.pointer(m + candidate.mGSignal)
		if gsignal != 0 && mem.pointer(gsignal+gM) == m {
			return candidate, true
		}
	}
	return layout{}, false
}
