package corefile

import (
	"bytes"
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

// holeSize is the smallest page, and so divides the size of any hole.
const holeSize = 4096

var hole [holeSize]byte

// From returns the segments that end above addr.
func (f *File) From(addr uint64) []Segment {
	return f.Segments[sort.Search(len(f.Segments), func(i int) bool { return f.Segments[i].End > addr }):]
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
	return f.readWritten(p, offset, int64(addr%holeSize))
}

// readWritten reads within one page of a core that is cut short. There, a page
// that was never written reads as zeros and cannot be told from one that held
// zeros. Neither has a frame in it, so both count as lost.
func (f *File) readWritten(p []byte, offset, intoPage int64) (int, error) {
	p = p[:min(int64(len(p)), holeSize-intoPage)]
	if n, err := f.src.ReadAt(p, offset); err != nil || !bytes.Equal(p, hole[:n]) {
		return n, err
	}
	page := make([]byte, holeSize)
	if _, _ = f.src.ReadAt(page, offset-intoPage); bytes.Equal(page, hole[:]) {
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
	case f.size < f.expected:
		f.cut = true
		f.Problems = append(f.Problems, fmt.Errorf("%w: it has %d of %d bytes; %s", ErrCut, f.size, f.expected, remedy))
	case f.Aux.ExecName != 0 && f.isHole(f.Aux.ExecName) || f.Aux.Random != 0 && f.isHole(f.Aux.Random):
		f.cut = true
		f.Problems = append(f.Problems, fmt.Errorf("%w: it has its full size, but its end was never written; %s", ErrCut, remedy))
	}
}

func (f *File) isHole(addr uint64) bool {
	page := make([]byte, holeSize)
	_, err := f.ReadMemory(page, addr&^(holeSize-1))
	return err == nil && bytes.Equal(page, hole[:])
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

// FileAt returns the entry of NT_FILE that holds addr.
func (f *File) FileAt(addr uint64) (FileMapping, bool) {
	if i := sort.Search(len(f.Files), func(i int) bool { return f.Files[i].Start > addr }); i > 0 && addr < f.Files[i-1].End {
		return f.Files[i-1], true
	}
	return FileMapping{}, false
}
