package corefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
)

var (
	// ErrCut reports that what was wanted is in the lost part of a core.
	ErrCut = errors.New("the core is cut short")

	errUnmapped = errors.New("the process had no memory there")
	errOmitted  = errors.New("that memory was left out of the core")
)

// minPageSize is the smallest page, and so divides the size of any hole in a core.
const minPageSize = 4096

var zeroPage [minPageSize]byte

// allZero reports whether b, which is at most a page, holds only zeros.
func allZero(b []byte) bool { return bytes.Equal(b, zeroPage[:len(b)]) }

// From returns the segments that end above addr.
func (f *File) From(addr uint64) []Segment {
	first := sort.Search(len(f.Segments), func(i int) bool { return f.Segments[i].End > addr })
	return f.Segments[first:]
}

// Segment returns the segment that holds addr.
func (f *File) Segment(addr uint64) (Segment, bool) {
	if s := f.From(addr); len(s) > 0 && s[0].Start <= addr {
		return s[0], true
	}
	return Segment{}, false
}

// ReadMemory implements [machine.Memory].
func (f *File) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) && err == nil {
		var got int
		got, err = f.readSome(p[n:], addr+uint64(n))
		n += got
	}
	return n, err
}

// readSome reads as much of p as lies in the segment that holds addr.
func (f *File) readSome(p []byte, addr uint64) (int, error) {
	s, ok := f.Segment(addr)
	if !ok {
		return 0, errUnmapped
	}
	into := addr - s.Start
	if into >= s.Saved {
		return 0, errOmitted
	}
	offset := s.offset + int64(into)
	if offset >= f.size {
		return 0, ErrCut
	}
	p = p[:min(uint64(len(p)), s.Saved-into, uint64(f.size-offset))]
	if !f.cut {
		return f.src.ReadAt(p, offset)
	}
	return f.readWritten(p, offset, int64(addr%minPageSize))
}

// readWritten reads within one page of a core that is cut short. There, a page
// that was never written reads as zeros and cannot be told from one that held
// zeros. Neither has a frame in it, so both count as lost.
func (f *File) readWritten(p []byte, offset, intoPage int64) (int, error) {
	p = p[:min(int64(len(p)), minPageSize-intoPage)]
	if n, err := f.src.ReadAt(p, offset); err != nil || !allZero(p) {
		return n, err
	}
	page := make([]byte, minPageSize)
	// What cannot be read of the page stays zero, and so counts as lost too.
	_, _ = f.src.ReadAt(page, offset-intoPage)
	if allZero(page) {
		return 0, ErrCut
	}
	return len(p), nil
}

// checkComplete notes whether the core was cut short.
//
// The kernel seeks over empty pages and ends by writing the last byte, so a core
// that ran into its size limit may have its full length. The main stack, which
// comes last, shows it: the random bytes and the program's name that the kernel
// put there are gone.
func (f *File) checkComplete() {
	const remedy = "raise its size limit (ulimit -c) or free some disk space"
	switch {
	case f.size < f.expectedSize:
		f.cut = true
		f.Problems = append(f.Problems, fmt.Errorf("%w: it has %d of %d bytes; %s", ErrCut, f.size, f.expectedSize, remedy))
	case f.pointsIntoHole(f.Aux.ExecName) || f.pointsIntoHole(f.Aux.Random):
		f.cut = true
		f.Problems = append(f.Problems, fmt.Errorf("%w: it has its full size, but its end was never written; %s", ErrCut, remedy))
	}
}

// pointsIntoHole reports whether addr is not null, and the core has only zeros
// for its page.
func (f *File) pointsIntoHole(addr uint64) bool {
	if addr == 0 {
		return false
	}
	page := make([]byte, minPageSize)
	_, err := f.ReadMemory(page, addr&^(minPageSize-1))
	return err == nil && allZero(page)
}

// readWords reads n 64-bit words of the process's memory.
func (f *File) readWords(addr uint64, n int) ([]uint64, error) {
	raw := make([]byte, 8*n)
	if _, err := f.ReadMemory(raw, addr); err != nil {
		return nil, fmt.Errorf("reading %#x: %w", addr, err)
	}
	words := make([]uint64, n)
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	return words, nil
}

// String reads the path at addr, or returns "".
func (f *File) String(addr uint64) string {
	const pathMax = 4096
	buf := make([]byte, pathMax)
	n, _ := f.ReadMemory(buf, addr)
	if s, _, ok := bytes.Cut(buf[:n], []byte{0}); ok {
		return string(s)
	}
	return ""
}
