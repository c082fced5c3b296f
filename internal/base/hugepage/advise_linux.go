package hugepage

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Advise asks for b, which is about to be filled, to be backed by huge
// pages. That saves a page fault for every 4 KiB.
func Advise(b []byte) {
	const size = 2 << 20
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) % size) // up to the first page boundary
	if len(b) >= skip+size {
		_ = unix.Madvise(b[skip:][:(len(b)-skip)/size*size], unix.MADV_HUGEPAGE) // only a hint
	}
}
