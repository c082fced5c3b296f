package symtab

import (
	"debug/elf"
	"math"

	"example.com/unspool/internal/elf/objfile"
)

// A span is the addresses [start, end).
type span struct{ start, end uint64 }

func (s span) contains(addr uint64) bool { return s.start <= addr && addr < s.end }

func (s span) isEmpty() bool { return s.end <= s.start }

func within(spans []span, addr uint64) bool {
	for _, s := range spans {
		if s.contains(addr) {
			return true
		}
	}
	return false
}

// codeSpan returns the smallest span that holds all of f's code. It goes by the
// sections, and if none is executable, by the segments.
func codeSpan(f *objfile.ELF) span {
	code := span{start: math.MaxUint64}
	include := func(s span) {
		if !s.isEmpty() { // a span whose end overflowed counts as empty
			code.start = min(code.start, s.start)
			code.end = max(code.end, s.end)
		}
	}
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_EXECINSTR != 0 {
			include(span{s.Addr, s.Addr + s.Size})
		}
	}
	if code.end == 0 {
		for _, s := range codeSegments(f) {
			include(s)
		}
	}
	return code
}

func codeSegments(f *objfile.ELF) []span {
	var spans []span
	for _, p := range f.Segments {
		if objfile.IsCodeSegment(p) {
			spans = append(spans, span{p.Vaddr, p.Vaddr + p.Memsz})
		}
	}
	return spans
}
