package dwarf

import (
	"fmt"
	"math"
	"slices"

	"example.com/unspool/internal/binread"
)

// maxAttributes bounds the cost of one entry, whose attributes may take no bytes.
const maxAttributes = math.MaxUint8

// An abbrev describes the entries that have its code (7.5.3).
type abbrev struct {
	firstSpec   uint32
	tag         uint16
	fixed       uint16 // total width of the attributes from specs[variable] on
	specs       uint8
	variable    uint8 // how many attributes there are up to the last of variable width
	hasChildren bool
	hasCode     bool // it has DW_AT_low_pc or DW_AT_ranges
}

type attrSpec struct {
	attribute attribute
	layout    layout
	implicit  uint32 // the constants that are read are line and file numbers
}

type abbrevKey struct {
	offset uint64
	format format
}

// An abbrevTable starts with its first abbreviation alone, which is often all
// that a look at the root of a unit needs.
type abbrevTable struct {
	abbrevKey
	section *section
	abbrevs []abbrev
	specs   []attrSpec
	dense   uint64         // abbrevs[:dense] have the codes 1, 2, 3...
	sparse  map[uint64]int // the codes of the others
	whole   bool
	err     error
}

func (f *file) abbrevTable(offset uint64, format format) *abbrevTable {
	key := abbrevKey{offset, format}
	a := f.abbrevs[key]
	if a == nil {
		a = &abbrevTable{abbrevKey: key, section: f.abbrev}
		a.load(1)
		f.abbrevs[key] = a
	}
	return a
}

// find returns the abbreviation with the given code.
func (a *abbrevTable) find(code uint64) (*abbrev, error) {
	if code-1 < a.dense {
		return &a.abbrevs[code-1], nil
	}
	if i, ok := a.sparse[code]; ok {
		return &a.abbrevs[i], nil
	}
	if a.err != nil {
		return nil, a.err
	}
	if !a.whole {
		a.whole = true
		a.load(math.MaxInt)
		return a.find(code)
	}
	return nil, fmt.Errorf("abbreviation %d is not defined", code)
}

func (a *abbrevTable) specsOf(ab *abbrev) []attrSpec {
	return a.specs[ab.firstSpec:][:ab.specs]
}

// load reads the first count abbreviations.
func (a *abbrevTable) load(count int) {
	t := a.section.table
	s := &t.scratch
	s.abbrevs, s.specs = s.abbrevs[:0], s.specs[:0]
	a.err = a.section.scan(a.offset, func(data []byte) error { return a.parse(data, count, s) })
	a.abbrevs, a.specs = slices.Clone(s.abbrevs), slices.Clone(s.specs)
	t.keep(sizeOf(a.abbrevs) + sizeOf(a.specs) + mapEntrySize*len(a.sparse))
}

func (a *abbrevTable) parse(data []byte, count int, s *scratch) error {
	s.abbrevs, s.specs, a.dense, a.sparse = s.abbrevs[:0], s.specs[:0], 0, nil
	r := binread.New(data)
	for len(s.abbrevs) < count {
		start := r.Pos()
		code := r.ULEB()
		if code == 0 {
			break
		}
		ab, err := a.parseOne(&r, s)
		if err == nil {
			err = a.section.table.spend(r.Pos() - start)
		}
		if err != nil {
			return err
		}
		if a.sparse == nil && code == a.dense+1 {
			a.dense++
		} else {
			if a.sparse == nil {
				a.sparse = map[uint64]int{}
			}
			a.sparse[code] = len(s.abbrevs)
		}
		s.abbrevs = append(s.abbrevs, ab)
	}
	if r.Failed() {
		return errTruncated
	}
	return nil
}

func (a *abbrevTable) parseOne(r *binread.Reader, s *scratch) (abbrev, error) {
	ab := abbrev{firstSpec: uint32(len(s.specs)), tag: uint16(min(r.ULEB(), math.MaxUint16)), hasChildren: r.U8() != 0}
	for {
		name, form := r.ULEB(), r.ULEB()
		if r.Failed() {
			return ab, errTruncated
		}
		if name == 0 && form == 0 {
			return ab, nil
		}
		if ab.specs == maxAttributes {
			return ab, fmt.Errorf("an abbreviation exceeds the limit of %d attributes", maxAttributes)
		}
		ab.specs++
		spec := attrSpec{attribute: attributeOf(name), layout: a.format.layoutOf(form)}
		switch w := spec.layout.width; {
		case w == widthImplicit:
			spec.implicit = uint32(r.SLEB())
		case w < widthULEB:
			ab.fixed += uint16(w)
		default:
			ab.variable, ab.fixed = ab.specs, 0
		}
		ab.hasCode = ab.hasCode || spec.attribute == atLowPC || spec.attribute == atRanges
		s.specs = append(s.specs, spec)
	}
}
