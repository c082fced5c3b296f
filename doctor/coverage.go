package doctor

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

// A span is the ELF addresses [start, end).
type span struct{ start, end uint64 }

func (s span) has(addr uint64) bool { return s.start <= addr && addr < s.end }

// size is capped, so that a damaged header cannot overflow a sum of sizes.
func (s span) size() int { return int(min(s.end-s.start, math.MaxInt32)) }

// codeSpans returns the code that a compiler wrote, in order and with no
// overlap. Without section headers that takes in the linker's stubs too.
func codeSpans(f *objfile.ELF) (code []span) {
	for _, s := range f.Sections {
		stubs := strings.HasPrefix(s.Name, ".plt") || s.Name == ".iplt" || s.Name == ".init" || s.Name == ".fini"
		if s.Flags&elf.SHF_EXECINSTR != 0 && s.Flags&elf.SHF_ALLOC != 0 && !stubs {
			code = append(code, span{s.Addr, s.Addr + s.Size})
		}
	}
	if len(f.Sections) == 0 {
		for _, p := range f.Segments {
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
				code = append(code, span{p.Vaddr, p.Vaddr + p.Filesz})
			}
		}
	}
	return merge(code, 0)
}

// merge sorts spans, and joins those that are at most gap bytes apart.
func merge(spans []span, gap uint64) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, s := range spans {
		last := len(merged) - 1
		switch {
		case s.end <= s.start:
		case last >= 0 && (s.start <= merged[last].end || s.start-merged[last].end <= gap):
			merged[last].end = max(merged[last].end, s.end)
		default:
			merged = append(merged, s)
		}
	}
	return merged
}

// find returns the index of the first of the merged spans that ends after addr.
func find(merged []span, addr uint64) int {
	i, _ := slices.BinarySearchFunc(merged, addr, func(s span, addr uint64) int {
		if s.end <= addr {
			return -1
		}
		return 1
	})
	return i
}

func covers(merged []span, addr uint64) bool {
	i := find(merged, addr)
	return i < len(merged) && merged[i].has(addr)
}

// coverage returns how many bytes of code lie in covered, both merged.
func coverage(code, covered []span) (s Share) {
	for _, c := range code {
		c.end = c.start + uint64(c.size())
		s.Of += c.size()
		for _, t := range covered[find(covered, c.start):] {
			if t.start >= c.end {
				break
			}
			s.Have += int(min(t.end, c.end) - max(t.start, c.start))
		}
	}
	return s
}
