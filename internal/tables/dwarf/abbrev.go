package dwarf

import (
	"fmt"
	"math"
	"slices"

	"example.com/unspool/internal/base/binread"
)

// maxAttributes bounds the cost of one entry, whose attributes may take no bytes.
const maxAttributes = math.MaxUint8

// An abbrev describes the entries that have its code (7.5.3): their tag, and
// which attributes follow in which forms.
//
// Most entries are only skipped. To make that cheap, the attributes are divided
// after the last one of variable width, and those after it are skipped at once.
type abbrev struct {
	firstSpec uint32 // position of the first attribute in abbrevTable.specs
	tag       uint16
	fixed     uint16 // total width of the attributes from specs[variable] on
	specs     uint8  // how many attributes there are
	variable  uint8  // how many there are up to the last of variable width
	children  uint8  // 1 if the entries have children, and else 0
	kind      kind
}

// A kind is a set of the things that a walk may look for in an entry.
type kind uint8

const (
	kindAny        kind = 1 << iota
	kindSubprogram      // DW_TAG_subprogram
	kindCode            // DW_TAG_subprogram with DW_AT_low_pc or DW_AT_ranges
	kindCall            // DW_TAG_inlined_subroutine
	kindScope           // its name qualifies those of its children
	// kindSkippable marks an entry whose children a walk may jump over: they are
	// not code of the function around it, and DW_AT_sibling says where they end.
	kindSkippable
)

func kindOf(tag uint16, specs []attrSpec) kind {
	k := kindAny
	switch tag {
	case tagInlinedSubroutine:
		return k | kindCall
	case tagLexicalBlock, tagTryBlock, tagCatchBlock, tagWithStmt:
		// A block may hold inlined calls, so it is never skippable.
		return k
	case tagNamespace, tagModule, tagClassType, tagInterfaceType, tagStructureType, tagUnionType, tagEnumerationType:
		k |= kindScope
	case tagSubprogram:
		k |= kindSubprogram | kindScope
		if slices.ContainsFunc(specs, attrSpec.locatesCode) {
			k |= kindCode
		}
	}
	if endsInSibling(specs) {
		k |= kindSkippable
	}
	return k
}

// endsInSibling reports whether an entry's last four bytes are DW_AT_sibling, as
// GCC writes it. The reference can then be read without decoding the entry.
func endsInSibling(specs []attrSpec) bool {
	if len(specs) == 0 {
		return false
	}
	last := specs[len(specs)-1]
	return last.attribute == atSibling && last.layout == layout{classUnitRef, 4}
}

// An attrSpec is one attribute of an abbreviation, with its form.
type attrSpec struct {
	attribute attribute
	layout    layout
	// implicit is the value of a DW_FORM_implicit_const. Those that are read are
	// line and file numbers, so 32 bits hold them.
	implicit uint32
}

func (s attrSpec) locatesCode() bool { return s.attribute == atLowPC || s.attribute == atRanges }

// An abbrevKey includes the format because the widths of forms depend on it.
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
	dense   []abbrev       // the first of abbrevs, which have the codes 1, 2, 3...
	sparse  map[uint64]int // the positions of the others in abbrevs, by code
	whole   bool           // all abbreviations have been loaded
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
	if code-1 < uint64(len(a.dense)) {
		return &a.dense[code-1], nil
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
	a.err = a.section.scan(a.offset, func(data []byte) error { return a.parse(data, count, s) })
	a.abbrevs = slices.Clone(s.abbrevs)
	a.specs = slices.Clone(s.specs)
	a.dense = a.abbrevs[:len(a.dense)]
	t.charge(sizeOf(a.abbrevs) + sizeOf(a.specs) + mapEntrySize*len(a.sparse))
}

// parse reads up to count abbreviations into s. It starts afresh each time, as
// section.scan requires.
func (a *abbrevTable) parse(data []byte, count int, s *scratch) error {
	s.abbrevs, s.specs = s.abbrevs[:0], s.specs[:0]
	a.dense, a.sparse = nil, nil
	r := binread.New(data)
	for len(s.abbrevs) < count {
		start := r.Pos()
		code := r.ULEB()
		if code == 0 {
			break
		}
		ab, err := a.parseOne(&r, s)
		if err == nil {
			err = a.section.table.countWork(r.Pos() - start)
		}
		if err != nil {
			return err
		}
		s.abbrevs = append(s.abbrevs, ab)
		if a.sparse == nil && code == uint64(len(s.abbrevs)) {
			a.dense = s.abbrevs
			continue
		}
		if a.sparse == nil {
			a.sparse = map[uint64]int{}
		}
		a.sparse[code] = len(s.abbrevs) - 1
	}
	if r.Failed() {
		return errTruncated
	}
	return nil
}

// parseOne reads the abbreviation whose code has just been read, and appends its
// attributes to s.specs.
func (a *abbrevTable) parseOne(r *binread.Reader, s *scratch) (abbrev, error) {
	ab := abbrev{
		firstSpec: uint32(len(s.specs)),
		tag:       uint16(min(r.ULEB(), math.MaxUint16)),
		children:  min(r.U8(), 1),
	}
	layouts := s.layouts.of(a.format)
	for {
		var spec attrSpec
		if b := r.Rest(); len(b) >= 2 && isTwoByteSpec(b[0], b[1]) {
			spec.attribute, spec.layout = standardAttributes[b[0]], layouts[b[1]]
			r.Skip(2)
		} else {
			name, form := r.ULEB(), r.ULEB()
			if r.Failed() {
				return ab, errTruncated
			}
			if name == 0 && form == 0 {
				ab.kind = kindOf(ab.tag, s.specs[ab.firstSpec:])
				return ab, nil
			}
			spec.attribute, spec.layout = attributeOf(name), a.format.layoutOf(form)
			if form == formImplicitConst {
				spec.implicit = uint32(r.SLEB())
			}
		}
		if ab.specs == maxAttributes {
			return ab, fmt.Errorf("an abbreviation exceeds the limit of %d attributes", maxAttributes)
		}
		ab.specs++
		if w := spec.layout.width; w < widthULEB {
			ab.fixed += uint16(w)
		} else {
			ab.variable, ab.fixed = ab.specs, 0
		}
		s.specs = append(s.specs, spec)
	}
}

// isTwoByteSpec reports whether an attribute's name and form take one byte each
// and no constant follows them. Nearly all are so, and are looked up in tables.
func isTwoByteSpec(name, form byte) bool {
	return name|form < lebMore && form != 0 && form != formImplicitConst
}

// A layoutTable holds the layouts of the one-byte forms in the latest format.
type layoutTable struct {
	format  format
	layouts [lebMore]layout
}

func (t *layoutTable) of(f format) *[lebMore]layout {
	if t.format != f {
		t.format = f
		for form := range t.layouts {
			t.layouts[form] = f.layoutOf(uint64(form))
		}
	}
	return &t.layouts
}
