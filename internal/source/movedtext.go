package source

import (
	"debug/elf"
	"sort"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// To run on huge pages, a program may lay a copy of its code over the mapping of
// its file, as node, MySQL and libhugetlbfs do. The kernel then shows no file there.
// But the file's other segments are still in place, and say where its code was.

// MayHoldMovedText reports whether a mapping of that name may be such a copy.
func MayHoldMovedText(name string) bool {
	return !procmaps.IsFile(name) || strings.Contains(name, "/libhugetlbfs.tmp.")
}

// A MappedFile is a mapping of a file, executable or not. Few need their module.
type MappedFile struct {
	Mapping module.Mapping
	Module  func() *module.Module
}

// A MovedTextFinder finds the files of moved code in a process whose memory can be read.
type MovedTextFinder struct {
	Memory machine.Memory
	Files  []MappedFile // by address
}

// Append appends a mapping for each file whose code was loaded within [start, end),
// and is still there. Only the files on either side come into question.
func (f MovedTextFinder) Append(dst []module.Mapping, start, end uint64) []module.Mapping {
	above := sort.Search(len(f.Files), func(i int) bool { return f.Files[i].Mapping.Start >= end })
	for _, file := range f.Files[max(above-1, 0):min(above+1, len(f.Files))] {
		neighbour := file.Mapping
		neighbour.Module = file.Module()
		visitCodeIn(neighbour, start, end, func(m module.Mapping, addr uint64, code []byte) {
			_, err := f.Memory.ReadMemory(make([]byte, 1), addr)
			if err == nil && !HoldsOtherCode(f.Memory, addr, code) {
				dst = append(dst, m)
			}
		})
	}
	return dst
}

// LoadedCodeAt returns the mapping that the loader made at [start, end), if all of
// that was code of the file that known maps.
func LoadedCodeAt(known module.Mapping, start, end uint64) (code module.Mapping, ok bool) {
	visitCodeIn(known, start, end, func(m module.Mapping, _ uint64, _ []byte) {
		bias := m.Start - m.Offset
		if m.Start == start && m.End == end && bias == known.Start-known.Offset {
			code, ok = m, true
		}
	})
	return code, ok
}

// visitCodeIn calls visit for each place within [start, end) at which the file
// that known maps may have had code. It gives the whole pages, and the file's bytes
// from addr on, which are valid only during the call.
func visitCodeIn(known module.Mapping, start, end uint64, visit func(m module.Mapping, addr uint64, code []byte)) {
	if known.Module == nil {
		return
	}
	// A file that cannot be used leaves the code anonymous.
	_ = bridge.HandleOf(known.Module).Use(func(o *objfile.OpenModule) error {
		segments := o.Main.Segments[:min(len(o.Main.Segments), maxSegmentsTried)]
		// Segments may share a page of the file, so known may be any of several.
		for _, mapped := range segments {
			if mapped.Type != elf.PT_LOAD || !mapsPartOf(known, mapped) {
				continue
			}
			bias := biasOf(known, mapped)
			for _, p := range segments {
				from, to := max(start, bias+p.Vaddr), min(end, bias+p.Vaddr+p.Filesz)
				if !objfile.IsCodeSegment(p) || from >= to {
					continue
				}
				m := known
				m.Start = from &^ (PageSize - 1)
				m.End = min(end, (to+PageSize-1)&^(PageSize-1))
				m.Offset = m.Start - (bias + p.Vaddr) + p.Off
				code := o.Main.At(from - bias)
				visit(m, from, code[:min(uint64(len(code)), to-from)])
			}
		}
		return nil
	})
}

// maxSegmentsTried is far above the dozen program headers that a linker writes.
const maxSegmentsTried = 64

// BiasOfCode returns what loading a file with those segments added to its
// addresses, if m maps some of its code.
func BiasOfCode(segments []elf.ProgHeader, m module.Mapping) (bias uint64, ok bool) {
	for _, p := range segments {
		if objfile.IsCodeSegment(p) && mapsPartOf(m, p) {
			return biasOf(m, p), true
		}
	}
	return 0, false
}

// mapsPartOf reports whether m holds any of the bytes that p has in the file.
func mapsPartOf(m module.Mapping, p elf.ProgHeader) bool {
	return p.Off < RangeEnd(m.Offset, m.End-m.Start) && m.Offset < RangeEnd(p.Off, p.Filesz)
}

// biasOf returns the bias of a file, if m is the mapping of its segment p.
func biasOf(m module.Mapping, p elf.ProgHeader) uint64 { return m.Start + (p.Off - m.Offset) - p.Vaddr }
