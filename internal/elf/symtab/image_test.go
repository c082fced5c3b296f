package symtab

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"

	"example.com/unspool/internal/elf/objfile"
)

// The sections of an image.
const (
	textIndex, textStart, textEnd = 1, 0x1000, 0x9000
	finiIndex, finiEnd            = 2, 0x9100
	dataIndex, dataStart          = 3, 0xa000
	symtabIndex, sectionCount     = 4, 6
)

// sectionHeaderAt returns the offset of a section header. The symbols follow the last.
func sectionHeaderAt(index int) int { return 64 + 64*index }

type sym struct {
	name        string
	start, size uint64
	kind        elf.SymType
	bind        elf.SymBind
	section     uint16
}

func fn(name string, start, size uint64) sym {
	return sym{name, start, size, elf.STT_FUNC, elf.STB_GLOBAL, textIndex}
}
func label(name string, start uint64) sym { return fn(name, start, 0).as(elf.STT_NOTYPE) }
func (s sym) as(kind elf.SymType) sym     { s.kind = kind; return s }
func (s sym) local() sym                  { s.bind = elf.STB_LOCAL; return s }
func (s sym) weak() sym                   { s.bind = elf.STB_WEAK; return s }
func (s sym) in(section uint16) sym       { s.section = section; return s }

// image writes an ELF file that has only section headers and a .symtab.
func image(syms ...sym) []byte {
	const headerSize, sectionSize = 64, 64
	names, records := []byte{0}, make([]elf.Sym64, 1, len(syms)+1)
	for _, s := range syms {
		records = append(records, elf.Sym64{Name: uint32(len(names)), Info: elf.ST_INFO(s.bind, s.kind), Shndx: s.section, Value: s.start, Size: s.size})
		names = append(append(names, s.name...), 0)
	}
	const code = uint64(elf.SHF_ALLOC | elf.SHF_EXECINSTR)
	tableAt, tableSize := uint64(headerSize+6*sectionSize), uint64(len(records)*elf.Sym64Size)
	sections := []elf.Section64{
		{},
		{Type: uint32(elf.SHT_NOBITS), Flags: code, Addr: textStart, Size: textEnd - textStart},
		{Type: uint32(elf.SHT_NOBITS), Flags: code, Addr: textEnd, Size: finiEnd - textEnd},
		{Type: uint32(elf.SHT_NOBITS), Flags: uint64(elf.SHF_ALLOC), Addr: dataStart, Size: 0x100},
		{Type: uint32(elf.SHT_SYMTAB), Off: tableAt, Size: tableSize, Link: 5},
		{Type: uint32(elf.SHT_STRTAB), Off: tableAt + tableSize, Size: uint64(len(names))},
	}
	header := elf.Header64{Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_RISCV), Shoff: headerSize, Shentsize: sectionSize, Shnum: uint16(len(sections))}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	out, _ := binary.Append(nil, le, header)
	out, _ = binary.Append(out, le, sections)
	out, _ = binary.Append(out, le, records)
	return append(out, names...)
}

func useImage(data []byte, check func(*Table)) error {
	store := objfile.NewStore([]string{}, 0)
	defer store.Close()
	return use(store.Image("image", bytes.NewReader(data), int64(len(data))), check)
}

func use(h *objfile.Handle, check func(*Table)) error {
	return h.Use(func(o *objfile.OpenModule) error {
		table, err := Of(o)
		if err == nil {
			check(table)
		}
		return err
	})
}

func withImage(t testing.TB, data []byte, check func(*Table)) {
	t.Helper()
	if err := useImage(data, check); err != nil {
		t.Fatal(err)
	}
}

func withFile(t testing.TB, path string, check func(*Table)) {
	t.Helper()
	store := objfile.NewStore(nil, 0)
	defer store.Close()
	if err := use(store.Handle(objfile.Ref{Path: path}), check); err != nil {
		t.Fatal(err)
	}
}

// wantName checks the name at addr, where "" is none.
func wantName(t testing.TB, table *Table, addr uint64, want string) {
	t.Helper()
	if got, ok := table.Lookup(addr); got.Name != want || ok != (want != "") {
		t.Errorf("Lookup(%#x) = %q, %v; want %q", addr, got.Name, ok, want)
	}
}
