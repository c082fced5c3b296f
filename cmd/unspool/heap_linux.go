package main

import (
	"bytes"
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// heapRoom is how much of the heap adviseHeap covers. It takes only address space.
const heapRoom = 128 << 20

// adviseHeap asks for huge pages under what is allocated next. Page faults would take
// up to a fifth of the time of a long job, but a short one loses a millisecond by this.
//
// The runtime maps its heap a little at a time, and advice does not reach what is not
// mapped yet. So this has it map room for one large object, which is never touched, and
// then frees that for others to use.
func adviseHeap() {
	// In the kernel's other modes the advice changes nothing.
	mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if !bytes.Contains(mode, []byte("[madvise]")) {
		return
	}
	// The object must not start a collection of its own.
	usual := debug.SetGCPercent(-1)
	_ = unix.Madvise(make([]byte, heapRoom), unix.MADV_HUGEPAGE) // only a hint
	runtime.GC()
	debug.SetGCPercent(usual)
}
