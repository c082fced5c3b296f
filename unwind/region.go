package unwind

import (
	"fmt"
	"math/bits"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A space is a module.Space, seen without copying its mappings.
type space = bridge.Ranges

func spaceOf(s *module.Space) space { return bridge.RangesOf(s) }

// A region is a mapping, with the numbers that name its code in the cache.
type region struct {
	mapping    *module.Mapping // as first mapped, which may be more than is left
	start, end uint64          // the part that is left and has numbers
	origin     uint64          // plus an address, the number of that byte
	file       *objfile.Handle // nil if there is no file that can be used
	err        error           // why the mapping's Module cannot be used
}

// find fills r for the mapping that holds addr. Code past the end of its
// file is outside [r.start, r.end).
func (r *region) find(s space, addr uint64) bool {
	e := s.Find(addr)
	if e == nil {
		return false
	}
	m := &e.Value.Value
	r.mapping, r.start, r.file, r.err = m, e.Start, nil, nil
	base, size := e.Value.FirstID, uint64(objfile.MaxCodeIDs)
	if file := bridge.HandleOf(m.Module); file != nil {
		var fileBase objfile.CodeID
		var fileSize uint64
		if fileBase, fileSize, r.err = file.CodeIDs(); r.err == nil {
			r.file, base, size = file, fileBase+objfile.CodeID(m.Offset), fileSize-min(m.Offset, fileSize)
		}
	}
	r.origin = uint64(base) - m.Start
	r.end = max(m.Start+min(e.End-m.Start, size), r.start)
	return true
}

func (r *region) holds(addr uint64) bool { return addr >= r.start && addr < r.end }

// offset returns the file offset of addr.
func (r *region) offset(addr uint64) uint64 { return addr - r.mapping.Start + r.mapping.Offset }

func (r *region) errOutsideFile(addr uint64) error {
	return fmt.Errorf("%s: it has no code at offset %#x, so it is not the file that ran", r.file.Ref().Path, r.offset(addr))
}

// hasRegisters reports whether there is anything to unwind from, and if not,
// how the stack ends.
func (t *Thread) hasRegisters() (End, bool) {
	switch {
	case rule.ABIOf(t.Regs.Arch()) != nil:
		return End{}, true
	case len(t.Recorded) > 0:
		return End{Reason: RecordedOnly}, false
	}
	return End{Reason: UnknownRegister}, false
}

// addressMask returns the bits of a return address that are not a signature.
// Without a mask from the capture, arm64 addresses are taken to be as wide as
// the highest one in use.
func (t *Thread) addressMask() uint64 {
	const (
		kernelHalf = 1 << 55 // this bit chooses the page table
		minBits    = 39      // the smallest address space that Linux is commonly built for
	)
	switch {
	case t.Regs.Arch() != machine.ARM64 || t.Regs.SP()&kernelHalf != 0:
		return ^uint64(0)
	case t.PACMask != 0:
		return ^t.PACMask
	}
	top := t.Regs.SP() & (kernelHalf - 1)
	if e := spaceOf(t.Space).Below(kernelHalf); e != nil {
		top = max(top, e.End-1)
	}
	return ^uint64(0) >> (64 - max(bits.Len64(top), minBits))
}
