package symtab

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
)

// maxSymbols bounds one table, so that an index over all of them fits 32 bits.
const maxSymbols = 1 << 28

var le = binary.LittleEndian

// A source is one ELF symbol table, as it lies in its file.
type source struct {
	file     *objfile.ELF
	records  []byte // Elf64_Sym
	strings  []byte
	versions []byte // .gnu.version, for the dynamic table
	locals   uint32 // sh_info: local symbols come first
}

func (s *source) len() int {
	if s == nil {
		return 0
	}
	return len(s.records) / elf.Sym64Size
}

func (s *source) globals() int {
	if s == nil {
		return 0
	}
	return s.len() - int(min(s.locals, uint32(s.len())))
}

// A record is one Elf64_Sym of a source.
type record struct {
	source *source
	index  int
	raw    *[elf.Sym64Size]byte
}

func (s *source) at(i int) record {
	return record{s, i, (*[elf.Sym64Size]byte)(s.records[i*elf.Sym64Size:])}
}

func (r record) nameOffset() uint32        { return le.Uint32(r.raw[0:]) }
func (r record) kind() elf.SymType         { return elf.ST_TYPE(r.raw[4]) }
func (r record) binding() elf.SymBind      { return elf.ST_BIND(r.raw[4]) }
func (r record) section() elf.SectionIndex { return elf.SectionIndex(le.Uint16(r.raw[6:])) }
func (r record) value() uint64             { return le.Uint64(r.raw[8:]) }
func (r record) size() uint64              { return le.Uint64(r.raw[16:]) }

// defined reports whether r has a name, and a place in this file.
func (r record) defined() bool {
	name := r.nameOffset()
	return r.section() != elf.SHN_UNDEF && name != 0 && uint64(name) < uint64(len(r.source.strings))
}

// codeSection returns the executable section that r lies in, if it names one.
func (r record) codeSection() (span, bool) {
	sections := r.source.file.Sections
	if r.section() >= elf.SHN_LORESERVE || int(r.section()) >= len(sections) {
		return span{}, false
	}
	s := &sections[r.section()]
	extent := span{s.Addr, s.Addr + s.Size}
	return extent, s.Flags&elf.SHF_EXECINSTR != 0 && extent.contains(r.value())
}

// symbols is several sources, numbered as one.
type symbols []*source

// A ref is an index into symbols.
type ref uint32

func (ss symbols) at(r ref) record {
	i := int(r)
	for i >= ss[0].len() {
		i, ss = i-ss[0].len(), ss[1:]
	}
	return ss[0].at(i)
}

// all yields the defined symbols.
func (ss symbols) all(yield func(ref, record) bool) {
	first := 0
	for _, s := range ss {
		for i := range s.len() {
			if r := s.at(i); r.defined() && !yield(ref(first+i), r) {
				return
			}
		}
		first += s.len()
	}
}

// openSources chooses the tables to read. A whole .symtab repeats everything
// in the others, and MiniDebugInfo leaves out what .dynsym has.
func (t *Table) openSources() {
	keep := func(s *source, err error) *source {
		t.sources.Damage = errors.Join(t.sources.Damage, err)
		return s
	}
	main := t.object.Main
	t.dynamic = keep(dynamicSource(main))
	t.sources.Dynsym = t.dynamic != nil
	full := keep(sectionSource(main, elf.SHT_SYMTAB))
	t.sources.Symtab = full != nil

	if full == nil || main.Stored(".debug_info") == nil {
		// A debug file that was refused is reported by whoever asks for lines.
		debug, _ := t.object.Debug()
		if s := keep(sectionSource(debug, elf.SHT_SYMTAB)); s.len() > full.len() {
			full, t.sources.Debug = s, true
		}
	}
	if full != nil {
		t.symbols = append(t.symbols, full)
	}
	// One with far fewer globals than .dynsym was cut down by strip --keep-symbol.
	if full != nil && 2*full.globals() >= t.dynamic.globals() {
		return
	}
	mini, err := t.object.Mini()
	keep(nil, err)
	if s := keep(sectionSource(mini, elf.SHT_SYMTAB)); s != nil {
		t.symbols, t.sources.Mini = append(t.symbols, s), true
	}
	if t.dynamic != nil {
		t.symbols = append(t.symbols, t.dynamic)
	}
	t.partial = !t.sources.Mini
}

// sectionSource reads the symbol table of the given type. It returns nil if f
// is nil or has none.
func sectionSource(f *objfile.ELF, kind elf.SectionType) (*source, error) {
	table := sectionOfType(f, kind)
	if table == nil {
		return nil, nil
	}
	if int64(table.Link) >= int64(len(f.Sections)) || f.Sections[table.Link].Type != elf.SHT_STRTAB {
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
	return newSource(f, records, strings, table.Info)
}

func newSource(f *objfile.ELF, records, strings []byte, locals uint32) (*source, error) {
	s := &source{file: f, records: records, strings: strings, locals: locals}
	if s.len() > maxSymbols {
		return nil, fmt.Errorf("%s: %d symbols are over the limit of %d in one table", f.Path, s.len(), maxSymbols)
	}
	return s, nil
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
