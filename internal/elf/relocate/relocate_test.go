package relocate

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"testing"

	"example.com/unspool/internal/elf/objfile"
)

// tinyObject has a symbol 4 bytes into .text, and a relocation against it, with
// an addend of 2, at the start of .debug_info. The command's tests use real ones.
func tinyObject(t testing.TB) []byte {
	encode := func(v any) []byte {
		b, err := binary.Append(nil, le, v)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	image, headers := make([]byte, 64), []elf.Section64{{}}
	add := func(s elf.Section64, data []byte) {
		s.Off, s.Size = uint64(len(image)), uint64(len(data))
		image, headers = append(image, data...), append(headers, s)
	}
	add(elf.Section64{Type: uint32(elf.SHT_STRTAB)}, []byte("\x00.debug_info\x00"))
	add(elf.Section64{Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC)}, make([]byte, 8))
	add(elf.Section64{Type: uint32(elf.SHT_SYMTAB), Link: 1}, encode([]elf.Sym64{{}, {Shndx: 2, Value: 4}}))
	add(elf.Section64{Type: uint32(elf.SHT_PROGBITS), Name: 1}, []byte("holerest"))
	add(elf.Section64{Type: uint32(elf.SHT_RELA), Info: 4}, encode(elf.Rela64{Info: elf.R_INFO(1, uint32(elf.R_RISCV_32)), Addend: 2})) //nolint:misspell // the name in ELF
	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(elf.EM_RISCV), Version: 1,
		Shoff: uint64(len(image)), Shentsize: 64, Shnum: uint16(len(headers)), Shstrndx: 1,
	}
	copy(header.Ident[:], "\x7fELF\x02\x01\x01")
	copy(image, encode(header))
	return append(image, encode(headers)...)
}

func link(image []byte) (*objfile.ELF, error) {
	f, err := objfile.Parse("object", image)
	if err == nil {
		image, err = Link(f)
	}
	if err != nil {
		return nil, err
	}
	return objfile.Parse("linked", image)
}

func TestLink(t *testing.T) {
	f, err := link(tinyObject(t))
	if err != nil {
		t.Fatal(err)
	}
	want := append(le.AppendUint32(nil, uint32(f.Sections[2].Addr)+4+2), "rest"...)
	if got, err := f.Section(".debug_info"); !bytes.Equal(got, want) || f.Sections[2].Addr == 0 || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func FuzzLink(f *testing.F) {
	f.Add(tinyObject(f))
	f.Fuzz(func(t *testing.T, image []byte) {
		before := bytes.Clone(image)
		if _, _ = link(image); !bytes.Equal(image, before) {
			t.Error("the file itself was changed")
		}
	})
}
