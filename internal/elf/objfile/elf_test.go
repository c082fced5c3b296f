package objfile

import (
	"debug/elf"
	"strings"
	"testing"
)

func mustParse(t *testing.T, data []byte) *ELF {
	t.Helper()
	f, err := Parse("prog", data)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func load(flags elf.ProgFlag, addr uint64) elf.Prog64 {
	return elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(flags), Vaddr: addr, Filesz: headerSize}
}

func TestOffsetInTwoSegmentsIsCode(t *testing.T) {
	f := mustParse(t, buildELF([]elf.Prog64{load(elf.PF_R, 0x1000), load(elf.PF_X, 0x2000), load(elf.PF_W, 0x3000)}))
	if addr, ok := f.Addr(8); addr != 0x2008 || !ok {
		t.Errorf("got %#x, %v; want 0x2008", addr, ok)
	}
}

func TestDebugFileHasNoOffsetsOrCode(t *testing.T) {
	f := mustParse(t, buildELF([]elf.Prog64{load(elf.PF_X, 0x1000)}, testSection{name: ".text", kind: elf.SHT_NOBITS}))
	if addr, ok := f.Addr(8); ok {
		t.Errorf("offset 8 has address %#x", addr)
	}
	if code := f.At(0x1008); code != nil {
		t.Errorf("the code is %x", code)
	}
}

func TestSectionPastTheEndIsAnError(t *testing.T) {
	f := mustParse(t, buildELF(nil, debugInfo))
	f.Find(".debug_info").Size = 1 << 20
	if data, err := f.Section(".debug_info"); data != nil || err == nil || !strings.Contains(err.Error(), "prog: section .debug_info") {
		t.Errorf("got %d bytes, %v", len(data), err)
	}
}

func TestSegmentsServeWithoutSectionHeaders(t *testing.T) {
	data := buildELF([]elf.Prog64{load(elf.PF_X, 0x1000)}, debugInfo)
	f := mustParse(t, data[:len(data)-1])
	if f.SectionErr == nil || len(f.Sections) != 0 || len(f.Segments) != 1 {
		t.Errorf("got %d sections and %d segments, %v", len(f.Sections), len(f.Segments), f.SectionErr)
	}
}

func TestOverlongBuildIDIsNone(t *testing.T) {
	longest := strings.Repeat("ab", maxBuildID)
	for id, want := range map[string]string{longest: longest, longest + "cd": ""} {
		if got := mustParse(t, buildELF(nil, buildIDNote(id))).BuildID; got != want {
			t.Errorf("%d bytes: got %q", len(id)/2, got)
		}
	}
}
