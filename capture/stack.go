package capture

import "example.com/unspool/machine"

const (
	// redZone is what x86-64 code may use below the stack pointer. Elsewhere
	// those bytes hold what an epilogue has just popped.
	redZone = 128
	// overflowGap is how far below its stack the stack pointer of a thread that
	// overflowed is looked for: the kernel's stack_guard_gap.
	overflowGap = 1 << 20

	// The main thread's stack is a mapping of its own and is copied whole. Any
	// other may lie in a large heap, as a goroutine's does, so only its start
	// is copied and the rest is read when a frame needs it.
	mainStackBytes  = 64 << 20
	otherStackBytes = 128 << 10

	pageSize = 4096 // the smallest of any target
)

// copyStack copies at most limit bytes of the stack at sp, which is in or just
// below the mapping [start, stop). It reuses buf.
func copyStack(buf []byte, mem machine.Memory, sp, start, stop, limit uint64) machine.Bytes {
	from := max(start, sp-min(sp, redZone))
	size := min(stop-from, limit+(max(sp, from)-from))
	if uint64(cap(buf)) < size {
		buf = make([]byte, size)
	}
	n, _ := mem.ReadMemory(buf[:size], from) // the unwinder meets the same error, if it matters
	return machine.Bytes{Addr: from, Data: buf[:n]}
}
