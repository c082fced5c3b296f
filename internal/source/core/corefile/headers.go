package corefile

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"example.com/unspool/internal/elf/objfile"
)

// readFull reads a part of the core without which nothing can be done. what
// names the part for a message.
func (f *File) readFull(p []byte, offset uint64, what string) error {
	// A damaged offset is clamped so that the sum fits in an int64.
	end := min(offset, math.MaxInt64/2) + uint64(len(p))
	if err := f.grow(int64(end)); err != nil {
		return err
	}
	if end > uint64(f.size) {
		return fmt.Errorf("%w: it ends after %d bytes, before the end of its %s", ErrCut, f.size, what)
	}
	_, err := f.src.ReadAt(p, int64(offset))
	return err
}

func (f *File) readHeader() (h *elf.Header64, err error) {
	if err := f.grow(headerSize); err != nil {
		return nil, err
	}
	raw := make([]byte, min(headerSize, f.size))
	if _, err := f.src.ReadAt(raw, 0); err != nil {
		return nil, err
	}
	if f.Arch, err = objfile.Identify(raw); err != nil {
		return nil, err
	}
	h = decodeHeader(raw)
	if elf.Type(h.Type) != elf.ET_CORE {
		return nil, ErrNotCore
	}
	return h, nil
}

// segmentCount follows PN_XNUM: a count that does not fit in the ELF header is
// in the sh_info of the first section header.
func (f *File) segmentCount(h *elf.Header64) (uint32, error) {
	const (
		pnXNum = 0xffff
		shInfo = 44 // the offset of sh_info in Elf64_Shdr
	)
	if h.Phnum != pnXNum {
		return uint32(h.Phnum), nil
	}
	var first [programHeaderSize]byte
	if err := f.readFull(first[:], h.Phoff, "program headers"); err != nil {
		return 0, err
	}
	var info [4]byte
	err := f.readFull(info[:], h.Shoff+shInfo, "count of segments")
	if n := binary.LittleEndian.Uint32(info[:]); err == nil && n != 0 {
		return n, nil
	}
	// The kernel writes that header last, so a cut core lacks it. But its notes
	// follow the program headers at once, and the first of those says where.
	if p := objfile.DecodeProgramHeader(first[:]); p.Type == elf.PT_NOTE && p.Off > h.Phoff {
		if n := (p.Off - h.Phoff) / programHeaderSize; n <= maxSegments {
			return uint32(n), nil
		}
	}
	return 0, cmp.Or(err, errors.New("the count of segments is missing"))
}

// readSegments fills in Segments and returns the PT_NOTE headers.
func (f *File) readSegments(h *elf.Header64) (notes []elf.ProgHeader, err error) {
	if h.Phentsize != programHeaderSize {
		return nil, fmt.Errorf("the ELF header is damaged: a program header has %d bytes, not %d", h.Phentsize, programHeaderSize)
	}
	count, err := f.segmentCount(h)
	if err != nil {
		return nil, err
	}
	if count > maxSegments {
		return nil, fmt.Errorf("%d segments are more than the limit of %d", count, maxSegments)
	}
	var raw [programHeaderSize]byte
	damaged := 0
	for i := range uint64(count) {
		if err := f.readFull(raw[:], h.Phoff+i*programHeaderSize, "program headers"); err != nil {
			return nil, err
		}
		p := objfile.DecodeProgramHeader(raw[:])
		if p.Type != elf.PT_LOAD && p.Type != elf.PT_NOTE {
			continue
		}
		switch {
		case overflows(p):
			damaged++
		case p.Type == elf.PT_NOTE:
			notes = append(notes, p)
			f.expectedSize = max(f.expectedSize, int64(p.Off+p.Filesz))
		case p.Memsz > 0:
			f.addSegment(p)
		}
	}
	// Overlaps would spoil searches, and let a small file repeat its threads.
	listed := len(f.Segments) + len(notes)
	f.Segments = disjoint(f.Segments, func(s Segment) (start, end uint64) { return s.Start, s.End })
	notes = disjoint(notes, func(p elf.ProgHeader) (start, end uint64) { return p.Off, p.Off + p.Filesz })
	damaged += listed - len(f.Segments) - len(notes)
	if damaged > 0 {
		f.Problems = append(f.Problems, fmt.Errorf("skipped %d damaged program headers", damaged))
	}
	return notes, nil
}

// overflows reports whether sums of p's addresses or offsets could wrap around.
func overflows(p elf.ProgHeader) bool {
	const largest = math.MaxInt64 / 4
	return p.Off > largest || p.Filesz > largest || p.Vaddr+p.Memsz < p.Vaddr
}

func (f *File) addSegment(p elf.ProgHeader) {
	s := Segment{
		Start:  p.Vaddr,
		End:    p.Vaddr + p.Memsz,
		Saved:  min(p.Filesz, p.Memsz),
		Flags:  p.Flags,
		offset: int64(p.Off),
	}
	f.Segments = append(f.Segments, s)
	if s.Saved > 0 {
		f.expectedSize = max(f.expectedSize, s.offset+int64(s.Saved))
	}
}

// disjoint sorts items by their start, and drops each that overlaps one before it.
func disjoint[T any](items []T, extent func(T) (start, end uint64)) []T {
	slices.SortStableFunc(items, func(a, b T) int {
		first, _ := extent(a)
		second, _ := extent(b)
		return cmp.Compare(first, second)
	})
	var reached uint64
	return slices.DeleteFunc(items, func(item T) bool {
		start, end := extent(item)
		if start < reached {
			return true
		}
		reached = end
		return false
	})
}
