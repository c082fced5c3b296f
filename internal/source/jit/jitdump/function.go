package jitdump

import (
	"slices"
	"sort"

	"example.com/unspool/internal/base/binread"
)

// A Function is one piece of generated code. It is immutable.
type Function struct {
	Name string
	Code []byte
	// EHFrame is its unwind table, if it has one. The table's addresses are
	// relative, and right when it stands EHFrameOffset bytes after the code's start.
	EHFrame       []byte
	EHFrameOffset uint64

	lines []Line // by Offset
}

// A Line is the source of the code from Offset up to the next Line.
type Line struct {
	Offset       uint64
	File         string
	Line, Column int
}

// Line returns the source of the code at an offset from the function's start.
func (f *Function) Line(offset uint64) (Line, bool) {
	n := sort.Search(len(f.lines), func(i int) bool { return f.lines[i].Offset > offset })
	if n == 0 {
		return Line{}, false
	}
	return f.lines[n-1], true
}

// parseUnwinding decodes a JIT_CODE_UNWINDING_INFO. Its data is laid out as if
// it followed the code, aligned to 8 bytes. The specification has .eh_frame_hdr
// first; perf, V8 and CPython have it last.
func (f *Function) parseUnwinding(body []byte) {
	r := binread.New(body)
	size := r.U64()
	ehFrameHdrSize := r.U64()
	r.Skip(8) // mapped_size
	data := r.Bytes(size)
	// An .eh_frame_hdr alone says that the function keeps a frame pointer.
	if r.Failed() || ehFrameHdrSize >= size {
		return
	}
	f.EHFrameOffset = (uint64(len(f.Code)) + 7) &^ 7
	if startsWithCIE(data) {
		data = data[:size-ehFrameHdrSize]
	} else {
		data = data[ehFrameHdrSize:]
		f.EHFrameOffset += ehFrameHdrSize
	}
	f.EHFrame = slices.Clone(data)
}

// startsWithCIE tells .eh_frame from .eh_frame_hdr. The word after a CIE's length
// is its ID, 0, where the header has the distance to the table.
func startsWithCIE(data []byte) bool {
	id := binread.At(data, 4)
	return id.U32() == 0
}
