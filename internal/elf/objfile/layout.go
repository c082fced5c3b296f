package objfile

import (
	"debug/elf"
	"fmt"
	"slices"
)

// A mapping, and so a profile, places code by its offset in the program's file. A debug
// file keeps the addresses and sizes of the program's segments, but objcopy gives them
// new offsets. The old ones can be worked out, because every linker puts a segment at
// the first offset after the last that is congruent to its address, modulo its alignment
// (the gABI's "Program Loading" demands the congruence).

// pageSizes are those that Linux uses on the three architectures.
var pageSizes = [...]uint64{4 << 10, 16 << 10, 64 << 10}

var lazyInferredLayout = NewLazy(inferLayout)

// Layout returns the file whose Addr converts offsets in the program. That is Main,
// unless it is a debug file. Then it has only the program's segments, as an index
// has them or as they are inferred. Failing both, it is DebugOnly.
func (o *OpenModule) Layout() *ELF {
	if !o.Main.DebugOnly {
		return o.Main
	}
	if found, _ := lazyIndex.Get(o); found.layout != nil {
		return found.layout
	}
	layout, _ := lazyInferredLayout.Get(o)
	return layout
}

func inferLayout(o *OpenModule) (*ELF, error) {
	segments := o.Main.programSegments()
	if !slices.ContainsFunc(segments, IsCodeSegment) {
		return o.Main, nil
	}
	return &ELF{Path: o.Main.Path, Segments: segments, byAddress: o.Main.byAddress}, nil
}

// programSegments returns the loaded segments that a debug file's program had, as far
// as they can be known.
func (f *ELF) programSegments() (segments []elf.ProgHeader) {
	keepsItsSize := func(p elf.ProgHeader) bool { return IsCodeSegment(p) && p.Filesz == p.Memsz }
	if slices.ContainsFunc(f.Segments, keepsItsSize) {
		return f.Segments // eu-strip copies the program headers as they are
	}
	var end uint64 // of what has been placed in the file
	for _, p := range f.Segments {
		if p.Type != elf.PT_LOAD {
			continue
		}
		// How much of a writable segment was in the file is lost, and with that the
		// place of those after it. Linkers put the code first.
		if p.Flags&elf.PF_W != 0 && !IsCodeSegment(p) {
			break
		}
		if end == 0 && f.hasSectionAt(p.Vaddr) {
			end = headerSize // the ELF header was not loaded, but came first all the same
		}
		p.Off = end + (p.Vaddr-end)%max(p.Align, 1)
		p.Filesz = p.Memsz
		end = p.Off + p.Filesz
		segments = append(segments, p)
	}
	return segments
}

func (f *ELF) hasSectionAt(addr uint64) bool {
	return slices.ContainsFunc(f.Sections, func(s Section) bool { return hasAddress(&s) && s.Addr == addr })
}

// loadedSpan returns the addresses that f takes up once it is loaded, from the start of a page.
func (f *ELF) loadedSpan() (start, end uint64) {
	first := f.Segment(elf.PT_LOAD)
	if first == nil {
		return 0, 0
	}
	for _, p := range f.Segments {
		if p.Type == elf.PT_LOAD {
			end = max(end, p.Vaddr+p.Memsz)
		}
	}
	start = first.Vaddr &^ (pageSizes[0] - 1)
	return start, max(start, end)
}

// offsetCount returns how many offsets a module of f has.
func (f *ELF) offsetCount() uint64 {
	if f.byAddress {
		start, end := f.loadedSpan()
		return end - start
	}
	return uint64(len(f.data))
}

// CheckMapping refuses a mapping of h's code that shows the program to be laid out
// otherwise than its debug file suggests, as it is after patchelf. Offsets would then
// lead to the wrong functions. It is cheap where the program itself is at hand.
func (h *Handle) CheckMapping(offset, size uint64) error {
	h = h.ForNames()
	if version := h.version.Load(); version == nil || !version.isDebugFile || h.ref.ByAddress {
		return nil
	}
	return h.Use(func(o *OpenModule) error {
		if isAtAnotherOffset(o.Layout().Segments, offset, size) {
			return fmt.Errorf("%s: %w: the program's code was not at the offset that this debug file implies", o.Main.Path, ErrMismatch)
		}
		return nil
	})
}

// isAtAnotherOffset reports whether a mapping has the size of a whole segment of code,
// but not its offset. A mapping of part of one shows nothing.
func isAtAnotherOffset(segments []elf.ProgHeader, offset, size uint64) (differs bool) {
	for _, p := range segments {
		for _, page := range pageSizes {
			start, end := p.Off&^(page-1), (p.Off+p.Filesz+page-1)&^(page-1)
			if !IsCodeSegment(p) || end-start != size {
				continue
			}
			if start == offset {
				return false
			}
			differs = true
		}
	}
	return differs
}
