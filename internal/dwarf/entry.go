package dwarf

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/binread"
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

// A walker visits the entries of a unit in order. After next, the caller must
// read or skip the entry's attributes.
type walker struct {
	unit   *unit
	r      binread.Reader
	abbrev *abbrev // of the current entry
	offset uint32  // of the current entry, in the unit
	depth  int     // of the current entry, below the first one visited
	open   int     // depth of the next entry
	err    error
}

var errEntryTruncated = errors.New("an entry runs past the end of its unit")

func (u *unit) walk(offset uint32) walker {
	w := walker{unit: u, r: binread.New(u.data)}
	w.r.Skip(uint64(offset))
	return w
}

// next moves to the first entry, and then through its descendants.
func (w *walker) next() bool {
	abbrevs := w.unit.abbrevs
	for w.err == nil {
		if w.r.Failed() {
			w.err = errEntryTruncated
			break
		}
		// Some producers leave out the last null entries.
		if w.r.Len() == 0 || w.open == 0 && w.abbrev != nil {
			break
		}
		w.offset = uint32(w.r.Pos())
		code := w.r.ULEB()
		if code-1 < abbrevs.dense {
			w.abbrev = &abbrevs.abbrevs[code-1]
		} else if code == 0 {
			if w.open--; w.open < 0 {
				break
			}
			continue
		} else if w.abbrev, w.err = abbrevs.find(code); w.err != nil {
			break
		}
		w.depth = w.open
		if w.abbrev.hasChildren {
			w.open++
		}
		return true
	}
	return false
}

// skip passes over the attributes of the current entry.
func (w *walker) skip() {
	ab := w.abbrev
	if ab.variable > 0 {
		pending := uint64(0)
		for _, spec := range w.unit.abbrevs.specs[ab.firstSpec:][:ab.variable] {
			if spec.layout.width < widthULEB {
				pending += uint64(spec.layout.width)
				continue
			}
			w.r.Skip(pending)
			pending = 0
			if _, err := w.unit.read(&w.r, spec.layout); err != nil {
				w.err = err
			}
		}
	}
	w.r.Skip(uint64(ab.fixed))
}

// read fills e with the current entry, and reports whether that worked.
func (w *walker) read(e *entry) bool {
	e.tag, e.present = w.abbrev.tag, 0
	for _, spec := range w.unit.abbrevs.specsOf(w.abbrev) {
		v := value{classConstant, uint64(spec.implicit)}
		switch width := spec.layout.width; {
		case width < widthULEB:
			v = value{spec.layout.class, sized(&w.r, uint8(width))}
		case width != widthImplicit:
			if v, w.err = w.unit.read(&w.r, spec.layout); w.err != nil {
				return false
			}
		}
		e.values[spec.attribute] = v
		e.present |= 1 << spec.attribute
	}
	if w.r.Failed() {
		w.err = errEntryTruncated
	}
	return w.err == nil
}

// A place is where an entry is.
type place struct {
	unit   *unit
	offset uint32
}

func (p place) read(e *entry) error {
	w := p.unit.walk(p.offset)
	if w.next() && w.read(e) || w.err != nil {
		return w.err
	}
	return fmt.Errorf("there is no entry at offset %#x", p.offset)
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
	if v.n < uint64(target.root) || v.n >= uint64(len(target.data)) {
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
