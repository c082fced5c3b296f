package dwarf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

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
	kindCallSite        // DW_TAG_call_site or DW_TAG_GNU_call_site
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
	case tagCallSite, tagGNUCallSite:
		k |= kindCallSite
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
	loaded  atomic.Pointer[abbrevList]
	loading sync.Mutex
}

// An abbrevList is the abbreviations that a table has loaded. It never changes.
type abbrevList struct {
	abbrevs []abbrev
	specs   []attrSpec
	dense   []abbrev       // the first of abbrevs, which have the codes 1, 2, 3...
	sparse  map[uint64]int // the positions of the others in abbrevs, by code
	whole   bool           // there are no more to load
	err     error
}

func (f *file) abbrevTable(offset uint64, format format) *abbrevTable {
	key := abbrevKey{offset, format}
	if a := f.abbrevs.get(key); a != nil {
		return a
	}
	a := &abbrevTable{abbrevKey: key, section: f.abbrev}
	a.loaded.Store(a.load(1))
	return f.abbrevs.add(key, a)
}

// all returns the list that has every abbreviation.
func (a *abbrevTable) all() *abbrevList {
	a.loading.Lock()
	defer a.loading.Unlock()
	if !a.loaded.Load().whole {
		a.loaded.Store(a.load(math.MaxInt))
	}
	return a.loaded.Load()
}

// find returns the abbreviation with the given code, or nil.
func (l *abbrevList) find(code uint64) *abbrev {
	if code-1 < uint64(len(l.dense)) {
		return &l.dense[code-1]
	}
	if i, ok := l.sparse[code]; ok {
		return &l.abbrevs[i]
	}
	return nil
}

func (l *abbrevList) specsOf(ab *abbrev) []attrSpec {
	return l.specs[ab.firstSpec:][:ab.specs]
}

// load reads the first count abbreviations.
func (a *abbrevTable) load(count int) *abbrevList {
	s := newScratch()
	defer s.release()
	l := new(abbrevList)
	l.err = a.section.scan(a.offset, func(data []byte) error { return a.parse(l, data, count, s) })
	l.abbrevs = slices.Clone(s.abbrevs)
	l.specs = slices.Clone(s.specs)
	l.dense = l.abbrevs[:len(l.dense)]
	l.whole = l.err != nil || len(l.abbrevs) < count
	a.section.table.charge(int(unsafe.Sizeof(*l)) + sizeOf(l.abbrevs) + sizeOf(l.specs) + mapEntrySize*len(l.sparse))
	return l
}

// parse reads up to count abbreviations into s, and notes their codes in l. It
// starts afresh each time, as section.scan requires.
func (a *abbrevTable) parse(l *abbrevList, data []byte, count int, s *scratch) (err error) {
	s.abbrevs, s.specs = s.abbrevs[:0], s.specs[:0]
	l.dense, l.sparse = nil, nil
	// Once the work is used up, many units must not each parse one long table again.
	if err := a.section.table.countWork(0); err != nil {
		return err
	}
	r := binread.New(data)
	defer func() { err = cmp.Or(a.section.table.countWork(r.Pos()), err) }()
	for len(s.abbrevs) < count {
		code := r.ULEB()
		if code == 0 {
			break
		}
		ab, err := a.parseOne(&r, s)
		if err != nil {
			return err
		}
		s.abbrevs = append(s.abbrevs, ab)
		if l.sparse == nil && code == uint64(len(s.abbrevs)) {
			l.dense = s.abbrevs
			continue
		}
		if l.sparse == nil {
			l.sparse = map[uint64]int{}
		}
		l.sparse[code] = len(s.abbrevs) - 1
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
