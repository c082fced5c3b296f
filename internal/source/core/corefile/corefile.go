// Package corefile reads ELF core files as Linux, gdb's gcore and qemu-user
// write them: the threads, the memory, and which files were mapped where.
//
// A core is an ELF file of segments. Each PT_LOAD segment is one mapping of the
// process, of whose bytes the core may hold all, some or none. The PT_NOTE
// segments hold each thread's registers, the auxiliary vector and the list of
// mapped files. [Read] parses the headers and the notes, and memory is read only
// when it is asked for. The layout is that of the kernel's fs/binfmt_elf.c.
//
// Package debug/elf does not serve, because a core is often cut short, damaged or
// still arriving through a pipe, and what is left of it must be read. The package
// opens no file but the core.
package corefile

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"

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
	// Arguments is the start of the command line, with spaces between the arguments.
	Arguments string

	Segments []Segment     // by address
	Files    []FileMapping // from NT_FILE, by address; nil without that note
	Aux      Aux

	// Problems is the damage that did not stop the core from being read.
	Problems []error

	src          Source
	size         int64 // how many bytes src has made readable
	expectedSize int64 // the size that the headers call for
	cut          bool  // a part of the core was never written
}

// A Segment is one mapping of the process. The core holds its first Saved bytes.
type Segment struct {
	Start, End uint64
	Saved      uint64
	Flags      elf.ProgFlag
	offset     int64 // where in the core its bytes are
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
	if err := f.grow(f.expectedSize + trailer); err != nil {
		return nil, err
	}
	if err := f.readNotes(notes); err != nil {
		return nil, err
	}
	if len(f.Threads) == 0 {
		return nil, f.explainNoThreads()
	}
	f.checkComplete()
	return f, nil
}

// grow makes the first n bytes of the core readable, if it has that many.
func (f *File) grow(n int64) (err error) {
	f.size, err = f.src.Grow(n)
	return err
}

// explainNoThreads returns the likeliest reason why no thread was found.
func (f *File) explainNoThreads() error {
	switch {
	case f.size < f.expectedSize:
		return fmt.Errorf("%w: it has %d of %d bytes, and the notes with the registers are in the part that is lost", ErrCut, f.size, f.expectedSize)
	case len(f.Problems) > 0:
		return fmt.Errorf("the core has no threads that can be read: %w", f.Problems[0])
	}
	return errors.New("the core has no threads (no NT_PRSTATUS note)")
}
