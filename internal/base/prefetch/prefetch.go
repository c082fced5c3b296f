// Package prefetch asks the processor to start loading memory that will be
// read soon. It is only a hint, and on most hosts does nothing. Go keeps its own
// prefetch instruction inside the runtime, so this one is written in assembly.
package prefetch

import "unsafe"

// Slice is Bytes for elements of any type.
func Slice[T any](s []T) {
	var element T
	Bytes(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(len(s))*unsafe.Sizeof(element)))
}

// Value is Bytes for what p, which must not be nil, points to.
func Value[T any](p *T) { Slice(unsafe.Slice(p, 1)) }
