package jitdump

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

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

// lineShift is what V8 and LLVM add to the address of each line, because "perf
// inject" once put the code after an ELF header of that size. V8 is known by
// its header, and any other such writer by a line past the end of its function.
const lineShift = 0x40

// parseLines decodes a JIT_CODE_DEBUG_INFO, if it is for the code at addr, and
// reports whether the writer is now known to shift lines. A damaged record gives
// no lines, as the last good one would claim the rest of the code.
func (f *Function) parseLines(body []byte, addr uint64, shifted bool) bool {
	r := binread.New(body)
	if r.U64() != addr {
		return shifted
	}
	size, file := uint64(len(f.Code)), ""
	inCode := func(at uint64) bool { return at-addr <= size+lineShift }
	for n := r.U64(); n > 0; n-- {
		at, line, column, atName := r.U64(), r.U32(), r.U32(), r
		const sameFile = "\xff"
		switch name := r.CString(); {
		case !nextEntryFits(r, n-1, inCode) || string(name) != sameFile && !isText(name):
			r = atName
			file = f.garbledName(&r, n-1, inCode)
		case string(name) != sameFile && string(name) != file:
			file = string(name)
		}
		if r.Failed() || !inCode(at) {
			f.lines = nil
			break
		}
		f.lines = append(f.lines, Line{at - addr, file, int(line), int(column)})
	}
	slices.SortStableFunc(f.lines, func(a, b Line) int { return cmp.Compare(a.Offset, b.Offset) })
	if len(f.lines) == 0 || f.lines[0].Offset < lineShift {
		return shifted
	}
	if shifted = shifted || f.lines[len(f.lines)-1].Offset > size; shifted {
		for i := range f.lines {
			f.lines[i].Offset -= lineShift
		}
	}
	return shifted
}

// nextEntryFits reports whether r is at the first of n entries, or at the padding.
func nextEntryFits(r binread.Reader, n uint64, inCode func(uint64) bool) bool {
	if n == 0 {
		return r.Len() <= 8 || len(bytes.Trim(r.Rest(), "\x00")) == 0
	}
	return inCode(r.U64())
}

func isText(name []byte) bool {
	return utf8.Valid(name) && !bytes.ContainsFunc(name, unicode.IsControl)
}

// garbledName consumes a file name that is not text. Node 20 writes as many
// bytes as the name has, but from the wrong place. The script is also in the
// name of the function: "JS:*render /app/view.js:12:3".
func (f *Function) garbledName(r *binread.Reader, after uint64, inCode func(uint64) bool) string {
	const maxName, maxSpaces = 4096, 8
	rest := f.Name[max(0, len(f.Name)-maxName):]
	for range 2 { // the column and the line
		rest = strings.TrimSuffix(strings.TrimRight(rest, "0123456789"), ":")
	}
	for range maxSpaces {
		_, rest, _ = strings.Cut(rest, " ")
		next := *r
		if next.Skip(uint64(len(rest))); rest != "" && next.U8() == 0 && !next.Failed() && nextEntryFits(next, after, inCode) {
			*r = next
			return rest
		}
	}
	r.Fail()
	return ""
}

// parseUnwinding decodes a JIT_CODE_UNWINDING_INFO. Its data is laid out as if
// it followed the code, aligned to 8 bytes. The specification has .eh_frame_hdr
// first; perf, V8 and CPython have it last.
func (f *Function) parseUnwinding(body []byte) {
	r := binread.New(body)
	size, indexSize, _ := r.U64(), r.U64(), r.U64()
	data := r.Bytes(size)
	if r.Failed() || indexSize >= size {
		return // an index alone says that the function keeps a frame pointer
	}
	f.EHFrameOffset = (uint64(len(f.Code)) + 7) &^ 7
	if firstID := binread.At(data, 4); firstID.U32() == 0 { // a CIE
		data = data[:size-indexSize]
	} else {
		data, f.EHFrameOffset = data[indexSize:], f.EHFrameOffset+indexSize
	}
	f.EHFrame = slices.Clone(data)
}
