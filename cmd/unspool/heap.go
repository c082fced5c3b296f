package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// tablesMiB is the size of heap up to which nearly all that a run allocates is tables that stay.
const tablesMiB = 32

// delayCollection puts the next garbage collection off until the heap has heapMiB. The
// result is what restores the usual pace after that one.
func delayCollection(heapMiB int) runtime.Cleanup {
	if os.Getenv("GOGC") != "" {
		return runtime.Cleanup{}
	}
	const leastHeapMiB = 4 // the runtime's own
	debug.SetGCPercent(100 * heapMiB / leastHeapMiB)
	return runtime.AddCleanup(new([64]byte), func(usual int) { debug.SetGCPercent(usual) }, 100)
}

// prepareForLongJob is delayCollection for a run that will allocate many megabytes.
func prepareForLongJob(heapMiB int) {
	adviseHeap()
	delayCollection(heapMiB)
}
