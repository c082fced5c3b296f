package dwarf

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/base/binread"
)

// An entry holds the attributes of a debugging information entry.
type entry struct {
	tag     uint16
	present uint32 // a bit for each attribute
	values  [attributeCount]value
}

func (e *entry) has(a attribute) bool { return e.present&(1<<a) != 0 }

// number returns the constant or section offset in a, or 0.
func (e *entry) number(a attribute) uint64 {
	if !e.has(a) || e.values[a].class != classConstant {
		return 0
	}
	return e.values[a].n
}

// An entryRef says where an entry is: in which unit, and how far from its header.
type entryRef struct {
	unit   *unit
	offset uint32
}

func (ref entryRef) read(e *entry) error {
	w := ref.unit.enter(ref.offset, e)
	return w.err
}

// holds reports whether an entry of u may be at offset.
func (u *unit) holds(offset uint64) bool {
	return offset >= uint64(u.root) && offset < uint64(len(u.data))
}

// follow returns the entry that the reference v, made in u, leads to.
func (u *unit) follow(v value) (entryRef, error) {
	f, target := u.file, u
	var err error
	switch v.class {
	case classUnitRef:
		// The offset already counts from u's header.
	case classSupRef:
		f, err = f.table.supplement()
		if err != nil {
			return entryRef{}, err
		}
		fallthrough
	case classInfoRef:
		target, err = f.unitAround(v.n)
		if err != nil {
			return entryRef{}, err
		}
		v.n -= target.offset
	default:
		return entryRef{}, errors.New("a reference has the wrong form")
	}
	if !target.holds(v.n) {
		return entryRef{}, fmt.Errorf("the reference %#x leads outside its unit", v.n)
	}
	return entryRef{target, uint32(v.n)}, nil
}

// text returns the string in attribute a of e, or nil. It aliases a section.
func (u *unit) text(e *entry, a attribute) ([]byte, error) {
	if !e.has(a) {
		return nil, nil
	}
	return u.resolveString(e.values[a], u.data)
}

// resolveString returns the string that v, read from data, stands for.
func (u *unit) resolveString(v value, data []byte) ([]byte, error) {
	f := u.file
	switch v.class {
	case classInline:
		r := binread.New(data[v.n:])
		return r.CString(), nil
	case classStr:
		return f.str.cString(v.n)
	case classLineStr:
		return f.lineStr.cString(v.n)
	case classSupStr:
		sup, err := f.table.supplement()
		if err != nil {
			return nil, err
		}
		return sup.str.cString(v.n)
	case classStrIndex:
		offset, err := f.strOffsets.element(u.strOffsetsBase, v.n, u.strOffsetSize)
		if err != nil {
			return nil, err
		}
		return f.str.cString(offset)
	}
	return nil, errors.New("a string has the wrong form")
}

// address returns the address that v stands for.
func (u *unit) address(v value) (uint64, error) {
	switch v.class {
	case classAddress:
		return v.n, nil
	case classAddrIndex:
		// Addresses need relocating, so even a split unit's are in the program.
		return u.file.table.main.addr.element(u.addrBase, v.n, u.addrSize)
	case classAddrOffset:
		base, err := u.address(value{classAddrIndex, v.n >> 32})
		if err != nil || !u.file.table.isLive(base, u.addrSize) {
			// With the offset, the mark of discarded code could pass for an address.
			return base, err
		}
		return base + uint64(uint32(v.n)), nil
	}
	return 0, errors.New("an address has the wrong form")
}
