package symtab

import (
	"debug/elf"
	"encoding/binary"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
)

// maxSymbols bounds one table, so that an index over all of them fits 32 bits.
const maxSymbols = 1 << 28

var le = binary.LittleEndian

// An elfTable is one ELF symbol table, as it lies in its file. A nil one is empty.
type elfTable struct {
	file     *objfile.ELF
	shifts   []uint64 // the file's Shifts
	records  []byte   // an array of Elf64_Sym
	strings  []byte
	versions []byte // .gnu.version, which only the dynamic table has
	locals   uint32 // sh_info: the number of local symbols, which come first
}

func (t *elfTable) len() int {
	if t == nil {
		return 0
	}
	return len(t.records) / elf.Sym64Size
}

// globals returns the number of symbols that are not local.
func (t *elfTable) globals() int {
	if t == nil {
		return 0
	}
	return t.len() - int(min(t.locals, uint32(t.len())))
}

func (t *elfTable) at(i int) record {
	raw := (*[elf.Sym64Size]byte)(t.records[i*elf.Sym64Size:])
	return record{table: t, index: i, raw: raw}
}

// A record is one Elf64_Sym of an elfTable. Its fields are decoded on demand.
type record struct {
	table *elfTable
	index int
	raw   *[elf.Sym64Size]byte
}

func (r record) nameOffset() uint32        { return le.Uint32(r.raw[0:]) }
func (r record) kind() elf.SymType         { return elf.ST_TYPE(r.raw[4]) }
func (r record) binding() elf.SymBind      { return elf.ST_BIND(r.raw[4]) }
func (r record) section() elf.SectionIndex { return elf.SectionIndex(le.Uint16(r.raw[6:])) }
func (r record) size() uint64              { return le.Uint64(r.raw[16:]) }

// value is an address of the module, even if that has moved since r's file was made.
func (r record) value() uint64 { return le.Uint64(r.raw[8:]) + r.shift() }

func (r record) shift() uint64 {
	if index := int(le.Uint16(r.raw[6:])); index < len(r.table.shifts) {
		return r.table.shifts[index]
	}
	return 0
}

// isDefined reports whether r has a name, and a place in this file.
func (r record) isDefined() bool {
	name := r.nameOffset()
	return r.section() != elf.SHN_UNDEF && name != 0 && uint64(name) < uint64(len(r.table.strings))
}

// codeSection returns the executable section that r lies in, if it names one.
func (r record) codeSection() (span, bool) {
	sections := r.table.file.Sections
	index := r.section()
	if index >= elf.SHN_LORESERVE || int(index) >= len(sections) {
		return span{}, false
	}
	s := &sections[index]
	start := s.Addr + r.shift()
	extent := span{start, start + s.Size}
	return extent, s.Flags&elf.SHF_EXECINSTR != 0 && extent.contains(r.value())
}

// joinedTables is several tables whose symbols are numbered as one.
type joinedTables []*elfTable

// A symbolIndex is the number of a symbol in joinedTables.
type symbolIndex uint32

func (tables joinedTables) len() int {
	total := 0
	for _, table := range tables {
		total += table.len()
	}
	return total
}

func (tables joinedTables) at(index symbolIndex) record {
	i := int(index)
	for i >= tables[0].len() {
		i -= tables[0].len()
		tables = tables[1:]
	}
	return tables[0].at(i)
}

// all yields the defined symbols.
func (tables joinedTables) all(yield func(symbolIndex, record) bool) {
	first := 0
	for _, table := range tables {
		for i := range table.len() {
			r := table.at(i)
			if r.isDefined() && !yield(symbolIndex(first+i), r) {
				return
			}
		}
		first += table.len()
	}
}

// readSectionTable reads the symbol table of the given type. It returns nil if f
// is nil or has none.
func readSectionTable(f *objfile.ELF, kind elf.SectionType) (*elfTable, error) {
	table := sectionOfType(f, kind)
	if table == nil {
		return nil, nil
	}
	linksToStrings := int64(table.Link) < int64(len(f.Sections)) && f.Sections[table.Link].Type == elf.SHT_STRTAB
	if !linksToStrings {
		return nil, fmt.Errorf("%s: the symbol table links to section %d, which is no string table", f.Path, table.Link)
	}
	records, err := f.Data(table)
	if err != nil {
		return nil, err
	}
	strings, err := f.Data(&f.Sections[table.Link])
	if err != nil {
		return nil, err
	}
	return newELFTable(f, records, strings, table.Info)
}

func newELFTable(f *objfile.ELF, records, strings []byte, locals uint32) (*elfTable, error) {
	t := &elfTable{file: f, shifts: f.Shifts(), records: records, strings: strings, locals: locals}
	if t.len() > maxSymbols {
		return nil, fmt.Errorf("%s: %d symbols are over the limit of %d in one table", f.Path, t.len(), maxSymbols)
	}
	return t, nil
}

func sectionOfType(f *objfile.ELF, kind elf.SectionType) *objfile.Section {
	if f == nil {
		return nil
	}
	for i := range f.Sections {
		if f.Sections[i].Type == kind {
			return &f.Sections[i]
		}
	}
	return nil
}
