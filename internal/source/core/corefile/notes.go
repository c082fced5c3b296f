package corefile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"example.com/unspool/internal/base/binread"
)

// Note types, from the kernel's include/uapi/linux/elf.h.
const (
	ntPRStatus = 1
	ntPRPSInfo = 3
	ntAuxv     = 6
	ntSiginfo  = 0x53494749
	ntFile     = 0x46494c45

	// NTARMSVE and those after it are also ptrace register sets.
	NTARMSVE      = 0x405
	NTARMPACMask  = 0x406
	NTARMSSVE     = 0x40b
	NTRISCVVector = 0x901
)

const noteHeaderSize = 12 // Elf64_Nhdr

// A noteReader walks the notes of a core without loading those it has no use
// for: a thread's vector registers can take 11 KiB.
type noteReader struct {
	*File
	count   int // how many notes have been met
	buf     []byte
	current *Thread // the one that register sets belong to
}

// A note is the header of one note, and where its data is.
type note struct {
	owner                string
	typ                  uint32
	descOffset, descSize int64
}

func (f *File) readNotes(segments []elf.ProgHeader) error {
	r := noteReader{File: f}
	for _, p := range segments {
		if err := r.readSegment(int64(p.Off), int64(p.Off+p.Filesz)); err != nil {
			return err
		}
	}
	putSignalledFirst(f.Threads)
	return nil
}

// align4 rounds up the size of a note's name or data to where the next part starts.
func align4(n int64) int64 { return (n + 3) &^ 3 }

// readSegment reads the notes from offset up to end, or up to any damage.
func (r *noteReader) readSegment(offset, end int64) error {
	for offset+noteHeaderSize <= min(end, r.size) {
		r.count++
		if r.count > maxNotes {
			return fmt.Errorf("more than the limit of %d notes", maxNotes)
		}
		n, err := r.readNoteHeader(offset)
		if err != nil {
			return err
		}
		switch descEnd := n.descOffset + n.descSize; {
		case n == note{descOffset: offset + noteHeaderSize}:
			// A header of zeros is padding, or a hole.
			return nil
		case descEnd > end:
			r.addProblem(fmt.Errorf("the note at offset %#x runs past the end of its segment", offset))
			return nil
		case descEnd > r.size:
			// The core is cut short, which checkComplete reports.
			return nil
		case n.owner == "FreeBSD":
			return errors.New("a FreeBSD core: only Linux is supported")
		case n.owner == "CORE" || n.owner == "LINUX":
			if err := r.readNote(n); err != nil {
				return err
			}
		}
		offset = n.descOffset + align4(n.descSize)
	}
	return nil
}

func (r *noteReader) readNoteHeader(offset int64) (note, error) {
	// No owner that matters has a longer name.
	const maxOwner = 8
	raw, err := r.load(offset, min(noteHeaderSize+maxOwner, r.size-offset))
	if err != nil {
		return note{}, err
	}
	h := binread.New(raw)
	nameSize := int64(h.U32())
	descSize := int64(h.U32())
	typ := h.U32()
	name := h.Rest()[:min(nameSize, int64(h.Len()))]
	return note{
		owner:      cString(name),
		typ:        typ,
		descOffset: offset + noteHeaderSize + align4(nameSize),
		descSize:   descSize,
	}, nil
}

// load returns bytes of the core, which are valid until the next call.
func (r *noteReader) load(offset, size int64) ([]byte, error) {
	r.buf = slices.Grow(r.buf[:0], int(size))[:size]
	_, err := r.src.ReadAt(r.buf, offset)
	return r.buf, err
}

// addProblem keeps only the first few, as damage tends to repeat for every thread.
func (r *noteReader) addProblem(err error) {
	const maxProblems = 8
	if len(r.Problems) < maxProblems {
		r.Problems = append(r.Problems, err)
	}
}

// readNote takes what is needed from one of Linux's notes.
func (r *noteReader) readNote(n note) error {
	if n.typ == ntFile {
		return r.readFileNote(n)
	}
	if n.typ == ntPRStatus && len(r.Threads) == maxThreads {
		return fmt.Errorf("more than the limit of %d threads", maxThreads)
	}
	// Each of the other notes has what is wanted at its start.
	const wanted = 1024
	desc, err := r.load(n.descOffset, min(n.descSize, wanted))
	if err != nil {
		return err
	}
	switch n.typ {
	case ntPRStatus:
		r.parsePRStatus(desc)
	case ntPRPSInfo:
		r.parsePRPSInfo(desc)
	case ntSiginfo:
		if r.current != nil {
			const wanted = 32 // the rest is padding, for all that is read of it
			r.current.Siginfo = slices.Clone(desc[:min(len(desc), wanted)])
		}
	case ntAuxv:
		r.Aux = ParseAux(desc)
	default:
		if r.current != nil {
			r.current.AddRegisterSet(n.typ, desc)
		}
	}
	return nil
}

// parsePRPSInfo reads struct elf_prpsinfo, which describes the process.
func (r *noteReader) parsePRPSInfo(desc []byte) {
	// These are the offsets of its fields.
	const prPID, prFname, prPsargs = 24, 40, 56
	if len(desc) < prPsargs {
		return
	}
	r.PID = int(int32(binary.LittleEndian.Uint32(desc[prPID:])))
	r.Name = cString(desc[prFname:prPsargs])
	r.Arguments = cString(desc[prPsargs:])
}

// cString returns the text before the first NUL, or all of b if it has none.
func cString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}
