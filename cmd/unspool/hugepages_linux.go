package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// useHugePages asks for b, which is about to be filled, to be backed by huge
// pages. That saves a page fault for every 4 KiB.
func useHugePages(b []byte) {
	const size = 2 << 20
	if skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) % size); len(b) >= skip+size {
		_ = unix.Madvise(b[skip:][:(len(b)-skip)/size*size], unix.MADV_HUGEPAGE) // only a hint
	}
}
