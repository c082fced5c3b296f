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

// A place is where an entry is.
type place struct {
	unit   *unit
	offset uint32
}

func (p place) read(e *entry) error {
	w := p.unit.enter(p.offset, e)
	return w.err
}

// holds reports whether an entry of u may be at offset.
func (u *unit) holds(offset uint64) bool {
	return offset >= uint64(u.root) && offset < uint64(len(u.data))
}

// follow returns the place that the reference v, made in u, leads to.
func (u *unit) follow(v value) (place, error) {
	f, target := u.file, u
	var err error
	switch v.class {
	case classUnitRef:
	case classSupRef:
		if f, err = f.table.supplement(); err != nil {
			return place{}, err
		}
		fallthrough
	case classInfoRef:
		if target, err = f.unitAround(v.n); err != nil {
			return place{}, err
		}
		v.n -= target.offset
	default:
		return place{}, errors.New("a reference has the wrong form")
	}
	if !target.holds(v.n) {
		return place{}, fmt.Errorf("the reference %#x leads outside its unit", v.n)
	}
	return place{target, uint32(v.n)}, nil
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
		offset, err := f.strOffsets.element(u.strOffsetsBase, v.n, u.offsetSize)
		if err != nil {
			return nil, err
		}
		return f.str.cString(offset)
	}
	return nil, errors.New("a string has the wrong form")
}

func (u *unit) address(v value) (uint64, error) {
	switch v.class {
	case classAddress:
		return v.n, nil
	case classAddrIndex:
		// A split unit's addresses are in the program too.
		return u.file.table.main.addr.element(u.addrBase, v.n, u.addrSize)
	}
	return 0, errors.New("an address has the wrong form")
}
