package objfile

import (
	"debug/elf"
	"errors"
	"testing"
)

func TestShiftOfAModuleWithoutSections(t *testing.T) {
	code := func(start, size uint64) []elf.ProgHeader {
		return []elf.ProgHeader{{Type: elf.PT_LOAD, Flags: elf.PF_X, Vaddr: start, Memsz: size}}
	}
	text := Section{Name: ".text", Flags: elf.SHF_ALLOC | elf.SHF_EXECINSTR, Addr: 0x5100, Size: 0x100}
	for name, c := range map[string]struct {
		main *ELF
		want uint64 // where 0x5110 is in main, or zero if the debug file is refused
	}{
		"in place":            {&ELF{Segments: code(0x5000, 0x200)}, 0x5110},
		"moved":               {&ELF{Segments: code(0x9000, 0x200)}, 0x9110},
		"grown downwards":     {&ELF{Segments: code(0x4000, 0x1200)}, 0x5110},
		"padded, same entry":  {&ELF{Segments: code(0x5000, 0x1000), Entry: 0x5100}, 0x5110},
		"moved, and its size": {&ELF{Segments: code(0x9000, 0x300)}, 0},
	} {
		debugFile := &ELF{Segments: code(0x5000, 0x200), Sections: []Section{text}, Entry: 0x5100}
		err := debugFile.alignWith(c.main)
		if errors.Is(err, ErrMismatch) != (c.want == 0) || (err == nil && debugFile.ToModule(0x5110) != c.want) {
			t.Errorf("%s: got %#x, %v", name, debugFile.ToModule(0x5110), err)
		}
	}
}
