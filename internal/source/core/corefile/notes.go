package corefile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// Note types, from the kernel's include/uapi/linux/elf.h.
const (
	ntPRStatus = 1
	ntPRPSInfo = 3
	ntAuxv     = 6
	ntFile     = 0x46494c45

	// NTARMSVE, NTARMSSVE and NTARMPACMask are also ptrace register sets.
	NTARMSVE     = 0x405
	NTARMPACMask = 0x406
	NTARMSSVE    = 0x40b
)

const noteHeaderSize = 12

// prstatusSize is the size of struct elf_prstatus. It tells a Linux core from
// that of another system, which numbers its notes alike.
var prstatusSize = map[machine.Arch]int{machine.AMD64: 336, machine.ARM64: 392, machine.RISCV64: 376}

// A noteReader walks the notes of a core without loading those it has no use
// for: a thread's vector registers can take 11 KiB.
type noteReader struct {
	*File
	count   int
	buf     []byte
	current *Thread // the one that register sets belong to
}

func (f *File) readNotes(segments []elf.ProgHeader) error {
	r := noteReader{File: f}
	for _, p := range segments {
		if err := r.segment(int64(p.Off), int64(p.Off+p.Filesz)); err != nil {
			return err
		}
	}
	// The kernel and gdb give the signal to every thread, and put the one that
	// took it first.
	if i := slices.IndexFunc(f.Threads, func(t Thread) bool { return t.Signal != 0 }); i >= 0 {
		first := f.Threads[i]
		copy(f.Threads[1:], f.Threads[:i])
		for i := range f.Threads {
			f.Threads[i].Signal = 0
		}
		f.Threads[0] = first
	}
	return nil
}

func align4(n uint32) int64 { return (int64(n) + 3) &^ 3 }

func (r *noteReader) segment(offset, end int64) error {
	for offset+noteHeaderSize <= min(end, r.size) {
		if r.count++; r.count > maxNotes {
			return fmt.Errorf("more than the limit of %d notes", maxNotes)
		}
		raw, err := r.load(offset, min(noteHeaderSize+8, r.size-offset))
		if err != nil {
			return err
		}
		h := binread.New(raw)
		nameSize, size, typ := h.U32(), h.U32(), h.U32()
		owner := cString(h.Rest()[:min(int64(nameSize), int64(h.Len()))])
		desc := offset + noteHeaderSize + align4(nameSize)
		switch {
		case nameSize == 0 && size == 0 && typ == 0:
			return nil // padding, or a hole
		case desc+int64(size) > end:
			r.problem(fmt.Errorf("the note at offset %#x runs past the end of its segment", offset))
			return nil
		case desc+int64(size) > r.size:
			return nil // checkComplete says so
		case owner == "CORE" || owner == "LINUX" || owner == "FreeBSD":
			if err := r.note(owner, typ, desc, int64(size)); err != nil {
				return err
			}
		}
		offset = desc + align4(size)
	}
	return nil
}

func (r *noteReader) load(offset, size int64) ([]byte, error) {
	r.buf = slices.Grow(r.buf[:0], int(size))[:size]
	_, err := r.src.ReadAt(r.buf, offset)
	return r.buf, err
}

func (r *noteReader) problem(err error) {
	const mostReported = 8
	if len(r.Problems) < mostReported {
		r.Problems = append(r.Problems, err)
	}
}

func (r *noteReader) note(owner string, typ uint32, offset, size int64) error {
	keep := min(size, 1024) // all but NT_FILE have what is wanted at their start
	switch {
	case owner == "FreeBSD":
		return errors.New("a FreeBSD core: only Linux is supported")
	case typ == ntFile && r.Files != nil:
		return nil
	case typ == ntFile && size > maxFileNote:
		return fmt.Errorf("the list of mapped files has %d bytes, more than the limit of %d MiB", size, maxFileNote>>20)
	case typ == ntFile:
		keep = size
	case typ == ntPRStatus && len(r.Threads) == maxThreads:
		return fmt.Errorf("more than the limit of %d threads", maxThreads)
	}
	desc, err := r.load(offset, keep)
	if err != nil {
		return err
	}
	switch typ {
	case ntPRStatus:
		r.prstatus(desc)
	case ntPRPSInfo:
		r.prpsinfo(desc)
	case ntAuxv:
		r.Aux = ParseAux(desc)
	case ntFile:
		r.files(desc)
	default:
		if r.current != nil {
			r.current.AddRegisterSet(typ, desc)
		}
	}
	return nil
}

// prstatus reads struct elf_prstatus, which starts each thread's notes.
func (r *noteReader) prstatus(desc []byte) {
	const cursig, pid, regs = 12, 32, 112
	r.current = nil
	if len(desc) != prstatusSize[r.Arch] {
		r.problem(fmt.Errorf("an NT_PRSTATUS note has %d bytes, where Linux on %v has %d", len(desc), r.Arch, prstatusSize[r.Arch]))
		return
	}
	t := Thread{TID: int(int32(binary.LittleEndian.Uint32(desc[pid:]))), Signal: int(binary.LittleEndian.Uint16(desc[cursig:]))}
	var err error
	if t.Regs, err = machine.PtraceRegs(r.Arch, desc[regs:]); err != nil {
		r.problem(err)
		return
	}
	r.Threads = append(r.Threads, t)
	r.current = &r.Threads[len(r.Threads)-1]
}

// AddRegisterSet takes what unwinding needs from one of arm64's further
// register sets, and ignores any other.
func (t *Thread) AddRegisterSet(typ uint32, set []byte) {
	const (
		insnMask    = 8     // in struct user_pac_mask
		vl, flags   = 8, 12 // in struct user_sve_header
		sveRegsLive = 1     // SVE_PT_REGS_SVE: of NT_ARM_SSVE, that the thread is in streaming mode
	)
	if t.Regs.Arch() != machine.ARM64 || len(set) < 16 {
		return
	}
	switch {
	case typ == NTARMPACMask:
		t.PACMask = binary.LittleEndian.Uint64(set[insnMask:])
	case typ == NTARMSVE || typ == NTARMSSVE && set[flags]&sveRegsLive != 0:
		if length := binary.LittleEndian.Uint16(set[vl:]); length != 0 {
			vg, _ := machine.ARM64.Reg("vg")
			t.Regs.Set(vg, uint64(length)/8) // VG counts 64-bit granules
		}
	}
}

// prpsinfo reads struct elf_prpsinfo.
func (r *noteReader) prpsinfo(desc []byte) {
	const pid, fname, fnameEnd = 24, 40, 56
	if len(desc) >= fnameEnd {
		r.PID, r.Name = int(int32(binary.LittleEndian.Uint32(desc[pid:]))), cString(desc[fname:fnameEnd])
	}
}

// ParseAux reads an auxiliary vector.
func ParseAux(data []byte) Aux {
	const atPhdr, atPhnum, atPagesz, atBase, atEntry, atRandom, atExecFn, atSysinfoEhdr = 3, 5, 6, 7, 9, 25, 31, 33
	var a Aux
	fields := map[uint64]*uint64{
		atPhdr: &a.Phdr, atPhnum: &a.Phnum, atPagesz: &a.PageSize, atBase: &a.Interpreter,
		atEntry: &a.Entry, atRandom: &a.Random, atExecFn: &a.ExecName, atSysinfoEhdr: &a.VDSO,
	}
	for r := binread.New(data); r.Len() >= 16; {
		tag, value := r.U64(), r.U64()
		if tag == 0 {
			break
		}
		if field := fields[tag]; field != nil {
			*field = value
		}
	}
	return a
}

// files reads NT_FILE: a count, the unit of offsets, a table, then the paths.
func (r *noteReader) files(desc []byte) {
	const entrySize = 24
	table := binread.New(desc)
	count, unit := table.U64(), table.U64()
	r.Files = []FileMapping{}
	if count > uint64(table.Len())/entrySize || count > maxSegments {
		r.problem(fmt.Errorf("the list of mapped files is damaged: it claims %d entries", count))
		return
	}
	paths := binread.At(desc, 16+count*entrySize)
	var m FileMapping
	for range count {
		m.Start, m.End, m.Offset = table.U64(), table.U64(), table.U64()*unit
		if path := paths.CString(); paths.Failed() {
			r.problem(errors.New("the list of mapped files is damaged: paths are missing"))
			break
		} else if string(path) != m.Path {
			m.Path = string(path)
		}
		if m.Start < m.End {
			r.Files = append(r.Files, m)
		}
	}
	listed := len(r.Files)
	if r.Files = disjoint(r.Files, func(m FileMapping) (start, end uint64) { return m.Start, m.End }); len(r.Files) < listed {
		r.problem(fmt.Errorf("the list of mapped files is damaged: %d entries overlap others", listed-len(r.Files)))
	}
}

func cString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}
