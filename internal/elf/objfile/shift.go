package objfile

import (
	"debug/elf"
	"fmt"
	"math"
	"slices"
)

// A module may be given new addresses after its debug file was split off, as prelink
// does. The build ID and the link's CRC still match, but the debug file describes
// the old addresses. Its section headers show how far each section has moved.

// Shifts returns, by section index, what must be added to an address of f to give
// its module's. It is nil for any file but a debug file whose module has moved.
func (f *ELF) Shifts() []uint64 { return f.shifts }

// ToModule converts an address of code in f to the module's.
func (f *ELF) ToModule(addr uint64) uint64 {
	for i, shift := range f.shifts {
		if s := &f.Sections[i]; isCode(s) && inRange(addr, s.Addr, s.Size) {
			return addr + shift
		}
	}
	return addr
}

// FromModule is the inverse of ToModule. It fails if f has no code that moved to addr.
func (f *ELF) FromModule(addr uint64) (uint64, bool) {
	for i, shift := range f.shifts {
		if s := &f.Sections[i]; isCode(s) && inRange(addr-shift, s.Addr, s.Size) {
			return addr - shift, true
		}
	}
	return addr, f.shifts == nil
}

// NextCodeEdge returns the first address of the module above addr at which some of
// f's shifted code starts or ends, or math.MaxUint64.
func (f *ELF) NextCodeEdge(addr uint64) uint64 {
	next := uint64(math.MaxUint64)
	for i, shift := range f.shifts {
		s := &f.Sections[i]
		for _, edge := range []uint64{s.Addr + shift, s.Addr + shift + s.Size} {
			if isCode(s) && edge > addr {
				next = min(next, edge)
			}
		}
	}
	return next
}

func isCode(s *Section) bool { return s.Flags&elf.SHF_EXECINSTR != 0 }

// hasAddress reports whether the symbols in s have addresses. Those of thread-local
// variables are offsets.
func hasAddress(s *Section) bool { return s.Flags&elf.SHF_ALLOC != 0 && s.Flags&elf.SHF_TLS == 0 }

// alignWith works out the shifts of f, a debug file of main. It refuses a file whose
// code has not just moved, but is laid out differently.
func (f *ELF) alignWith(main *ELF) error {
	if main.Type == elf.ET_REL {
		return nil // it has no addresses yet
	}
	measure := f.shiftsBySection
	if len(main.Sections) == 0 {
		measure = f.shiftsBySegment
	}
	shifts, sameSize := measure(main)
	if shifts == nil {
		return nil
	}
	if !sameSize {
		return fmt.Errorf("%s: %w", f.Path, layoutError{main.Path})
	}
	f.shifts = shifts
	return nil
}

// shiftsBySection pairs the sections by name. It returns nil if no code has moved.
func (f *ELF) shiftsBySection(main *ELF) (shifts []uint64, sameSize bool) {
	// Sections that share a name are paired in order.
	byName := map[string][]*Section{}
	for i := range main.Sections {
		if s := &main.Sections[i]; hasAddress(s) {
			byName[s.Name] = append(byName[s.Name], s)
		}
	}
	shifts = make([]uint64, len(f.Sections))
	codeMoved := false
	sameSize = true
	for i := range f.Sections {
		old := &f.Sections[i]
		if !hasAddress(old) || len(byName[old.Name]) == 0 {
			continue
		}
		now := byName[old.Name][0]
		byName[old.Name] = byName[old.Name][1:]
		shifts[i] = now.Addr - old.Addr
		if isCode(old) {
			codeMoved = codeMoved || shifts[i] != 0
			sameSize = sameSize && now.Size == old.Size
		}
	}
	if !codeMoved {
		return nil, sameSize
	}
	return shifts, sameSize
}

// shiftsBySegment is for a module that has no section headers. It goes by the first
// segment of code, and returns nil if that has not moved.
func (f *ELF) shiftsBySegment(main *ELF) (shifts []uint64, sameSize bool) {
	i, j := slices.IndexFunc(f.Segments, IsCodeSegment), slices.IndexFunc(main.Segments, IsCodeSegment)
	if i < 0 || j < 0 {
		return nil, true
	}
	old, now := f.Segments[i], main.Segments[j]
	// The segment may have grown downwards to make room for headers, so its end counts.
	shift := (now.Vaddr + now.Memsz) - (old.Vaddr + old.Memsz)
	sameEntry := main.Entry != 0 && main.Entry == f.Entry
	if shift == 0 || sameEntry {
		return nil, true
	}
	shifts = make([]uint64, len(f.Sections))
	for i := range f.Sections {
		if hasAddress(&f.Sections[i]) {
			shifts[i] = shift
		}
	}
	return shifts, now.Memsz == old.Memsz
}

// A layoutError is an ErrMismatch that rests on the layout of the code.
type layoutError struct{ module string }

func (e layoutError) Error() string {
	return "its code has other addresses and sizes than that of " + e.module
}

func (layoutError) Unwrap() error { return ErrMismatch }
