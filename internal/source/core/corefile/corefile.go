// Package corefile reads ELF core files as Linux, gdb's gcore and qemu-user
// write them: the threads, the memory, and which files were mapped where.
//
// The layout is that of the kernel's fs/binfmt_elf.c. The package opens no file
// but the core.
package corefile

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/machine"
)

const (
	// maxSegments is twice the highest vm.max_map_count that distributions set.
	maxSegments = 1 << 21
	maxThreads  = 1 << 20
	// maxNotes allows each of maxThreads threads 16 register sets.
	maxNotes = 1 << 24
	// maxFileNote is 16 times the most that kernel.core_file_note_size_limit allows.
	maxFileNote = 256 << 20
)

// ErrNotCore reports an ELF file of another type.
var ErrNotCore = errors.New("an ELF executable or library")

// A Source is a core that may still be arriving.
type Source interface {
	io.ReaderAt
	// Grow makes the first n bytes readable if there are that many, and returns
	// how many are. Running out of input is not an error.
	Grow(n int64) (size int64, err error)
}

// A File is a parsed core. It is safe for concurrent use if its Source is.
type File struct {
	Arch    machine.Arch
	PID     int
	Name    string   // of the process: a core has none for each thread
	Threads []Thread // the one that took the signal comes first

	Segments []Segment     // by address
	Files    []FileMapping // from NT_FILE, by address; nil without that note
	Aux      Aux

	// Problems is the damage that did not stop the core from being read.
	Problems []error

	src      Source
	size     int64
	expected int64 // the size that the headers call for
	cut      bool
}

// A Thread is what the notes say of one thread.
type Thread struct {
	TID, Signal int
	Regs        machine.Regs
	PACMask     uint64
}

// A Segment is one mapping of the process. The core holds its first Saved bytes.
type Segment struct {
	Start, End uint64
	Saved      uint64
	Flags      elf.ProgFlag
	offset     int64
}

// A FileMapping is one entry of NT_FILE.
type FileMapping struct {
	Start, End, Offset uint64
	Path               string
}

// Aux holds the entries of the auxiliary vector that locate things. Each is 0
// if absent.
type Aux struct {
	Entry, Phdr, Phnum uint64 // of the main program
	Interpreter        uint64 // the dynamic loader's load address
	VDSO               uint64
	Random, ExecName   uint64 // both point into the main thread's stack
	PageSize           uint64
}

// Read parses the headers and notes of a core.
func Read(src Source) (*File, error) {
	f := &File{src: src}
	header, err := f.readHeader()
	if err != nil {
		return nil, err
	}
	notes, err := f.readSegments(header)
	if err != nil {
		return nil, err
	}
	// Going a little past the last segment lets a decompressor reach its checksum.
	const trailer = 16 << 20
	if err := f.grow(f.expected + trailer); err != nil {
		return nil, err
	}
	if err := f.readNotes(notes); err != nil {
		return nil, err
	}
	if len(f.Threads) == 0 {
		return nil, f.noThreads()
	}
	f.checkComplete()
	return f, nil
}

func (f *File) grow(n int64) (err error) {
	f.size, err = f.src.Grow(n)
	return err
}

// readFull reads a part of the core without which nothing can be done.
func (f *File) readFull(p []byte, offset uint64, what string) error {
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
	if h = decodeHeader(raw); elf.Type(h.Type) != elf.ET_CORE {
		return nil, ErrNotCore
	}
	return h, nil
}

// segmentCount follows PN_XNUM: a count that does not fit in the ELF header is
// in the sh_info of the first section header.
func (f *File) segmentCount(h *elf.Header64) (uint32, error) {
	const pnXNum, shInfo = 0xffff, 44
	if h.Phnum != pnXNum {
		return uint32(h.Phnum), nil
	}
	// The kernel writes that header last, so a cut core lacks it. But its notes
	// follow the program headers at once, and the first of those says where.
	var first [progSize]byte
	if err := f.readFull(first[:], h.Phoff, "program headers"); err != nil {
		return 0, err
	}
	var info [4]byte
	err := f.readFull(info[:], h.Shoff+shInfo, "count of segments")
	if n := binary.LittleEndian.Uint32(info[:]); err == nil && n != 0 {
		return n, nil
	}
	if p := decodeProg(first[:]); p.Type == elf.PT_NOTE && p.Off > h.Phoff && (p.Off-h.Phoff)/progSize <= maxSegments {
		return uint32((p.Off - h.Phoff) / progSize), nil
	}
	return 0, cmp.Or(err, errors.New("the count of segments is missing"))
}

// readSegments fills in Segments and returns the PT_NOTE headers.
func (f *File) readSegments(h *elf.Header64) (notes []elf.ProgHeader, err error) {
	if h.Phentsize != progSize {
		return nil, fmt.Errorf("the ELF header is damaged: a program header has %d bytes, not %d", h.Phentsize, progSize)
	}
	count, err := f.segmentCount(h)
	if err != nil {
		return nil, err
	}
	if count > maxSegments {
		return nil, fmt.Errorf("%d segments are more than the limit of %d", count, maxSegments)
	}
	var raw [progSize]byte
	damaged := 0
	for i := range uint64(count) {
		if err := f.readFull(raw[:], h.Phoff+i*progSize, "program headers"); err != nil {
			return nil, err
		}
		const largest = math.MaxInt64 / 4 // so that sums of offsets cannot overflow
		switch p := decodeProg(raw[:]); {
		case p.Type != elf.PT_LOAD && p.Type != elf.PT_NOTE:
		case p.Off > largest || p.Filesz > largest || p.Vaddr+p.Memsz < p.Vaddr:
			damaged++
		case p.Type == elf.PT_NOTE:
			notes = append(notes, p)
			f.expected = max(f.expected, int64(p.Off+p.Filesz))
		case p.Memsz > 0:
			f.addSegment(p)
		}
	}
	// Overlaps would spoil searches, and let a small file repeat its threads.
	listed := len(f.Segments) + len(notes)
	f.Segments = disjoint(f.Segments, func(s Segment) (start, end uint64) { return s.Start, s.End })
	notes = disjoint(notes, func(p elf.ProgHeader) (start, end uint64) { return p.Off, p.Off + p.Filesz })
	if damaged += listed - len(f.Segments) - len(notes); damaged > 0 {
		f.Problems = append(f.Problems, fmt.Errorf("skipped %d damaged program headers", damaged))
	}
	return notes, nil
}

func (f *File) addSegment(p elf.ProgHeader) {
	s := Segment{Start: p.Vaddr, End: p.Vaddr + p.Memsz, Saved: min(p.Filesz, p.Memsz), Flags: p.Flags, offset: int64(p.Off)}
	f.Segments = append(f.Segments, s)
	if s.Saved > 0 {
		f.expected = max(f.expected, s.offset+int64(s.Saved))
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

func (f *File) noThreads() error {
	switch {
	case f.size < f.expected:
		return fmt.Errorf("%w: it has %d of %d bytes, and the notes with the registers are in the part that is lost", ErrCut, f.size, f.expected)
	case len(f.Problems) > 0:
		return fmt.Errorf("the core has no threads that can be read: %w", f.Problems[0])
	}
	return errors.New("the core has no threads (no NT_PRSTATUS note)")
}
