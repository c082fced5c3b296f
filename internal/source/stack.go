package source

import "example.com/unspool/machine"

const (
	// redZone is what x86-64 code may use below the stack pointer. On the other
	// architectures those bytes hold what an epilogue has just popped.
	redZone = 128
	// overflowGap is how far below its stack the stack pointer of a thread that
	// overflowed is looked for: the kernel's stack_guard_gap.
	overflowGap = 1 << 20

	// MainStackBytes is the most that is copied of the main thread's stack. That is
	// a mapping of its own, and so can be copied whole.
	MainStackBytes = 64 << 20
	// OtherStackBytes is the same for any other stack. One may lie in a large heap,
	// as a goroutine's does, so the rest is read only when a frame needs it.
	OtherStackBytes = 128 << 10

	// StackCandidates is how many mappings, from the stack pointer up, may be the
	// stack. It is the second if the thread overflowed into a guard page.
	StackCandidates = 2
)

// TooFarAbove reports whether a mapping starts so far above sp that it cannot be
// the stack, even one that overflowed.
func TooFarAbove(start, sp uint64) bool { return start > sp && start-sp > overflowGap }

// CopyStack copies the red zone and at most limit bytes of the stack at sp, which
// is in or just below the mapping [start, end). It reuses buf.
func CopyStack(buf []byte, mem machine.Memory, sp, start, end, limit uint64) machine.Bytes {
	from := max(start, sp-min(sp, redZone))
	belowSP := max(sp, from) - from
	size := min(end-from, belowSP+limit)
	if uint64(cap(buf)) < size {
		buf = make([]byte, size)
	}
	n, _ := mem.ReadMemory(buf[:size], from) // the unwinder meets the same error, if it matters
	return machine.Bytes{Addr: from, Data: buf[:n]}
}

// StackIndex returns the index of the range that is the stack of a thread at sp, or -1.
func (rs Ranges) StackIndex(sp uint64) int {
	i := rs.search(sp)
	switch {
	case i < len(rs) && rs[i].Addr <= sp:
		return i
	case i > 0 && sp-EndOf(rs[i-1]) < redZone: // the copy ends in the red zone
		return i - 1
	case i < len(rs) && !TooFarAbove(rs[i].Addr, sp): // the stack overflowed
		return i
	}
	return -1
}
