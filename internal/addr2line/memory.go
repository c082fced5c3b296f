package addr2line

import (
	"math/bits"
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// tuneMemory trades memory for speed once a list of questions proves long, and
// returns how many bytes of answers the next batch should hold. It sets the
// process's garbage collector, so this package is for the command alone.
//
// Most of the heap is tables that stay, so it may grow by only 40% between
// collections. A small heap gets more, so that it is not collected over and over,
// unless names are being demangled: that garbage fills any room it is given.
//
// An index has no tables on the heap, so their room goes to the batch. The more
// addresses are sorted together, the more of them find their names in the cache.
func tuneMemory(demangling, indexed bool) (batchBytes int) {
	const growthPercent, smallHeapRoom = 40, 48 << 20
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(sample[0].Value.Uint64(), 4<<20)

	batchBytes = 8 << 20
	if indexed {
		batchBytes = 32 << 20
	}
	percent := growthPercent + int(100*smallHeapRoom/live)
	if demangling {
		batchBytes = max(512<<10, 1<<bits.Len64(live)/64)
		percent = growthPercent
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
	return batchBytes
}
