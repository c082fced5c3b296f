package symbol

import (
	"debug/elf"
	"iter"
	"math"

	"example.com/unspool/internal/dwarf"
	"example.com/unspool/internal/object"
)

// debugInfo is the DWARF of a module, wherever it was found.
type debugInfo struct {
	table *dwarf.Table // nil if there is none
	path  string
}

var debugInfoSlot = object.NewSlot(openDebugInfo)

func openDebugInfo(o *object.Object) (debugInfo, error) {
	f, err := o.DWARF()
	if f == nil {
		return debugInfo{}, err
	}
	opts := dwarf.Options{
		CodeStart: codeStart(f),
		Charge:    o.Charge,
		Supplement: func() (dwarf.Source, error) {
			sup, err := o.Supplement()
			if sup == nil {
				return nil, err
			}
			return sup, nil
		},
		Split: func(name, compDir string, _ uint64) iter.Seq2[dwarf.Source, error] {
			return func(yield func(dwarf.Source, error) bool) {
				for split := range o.Split(name, compDir) {
					if !yield(split, nil) {
						return
					}
				}
			}
		},
	}
	return debugInfo{dwarf.New(f, opts), f.Path}, nil
}

// codeStart returns the address of the lowest section of code. A separate debug
// file has those sections too, without their bytes.
func codeStart(f *object.File) uint64 {
	start := uint64(math.MaxUint64)
	for i := range f.Sections {
		if s := &f.Sections[i]; s.Flags&elf.SHF_EXECINSTR != 0 && s.Size > 0 {
			start = min(start, s.Addr)
		}
	}
	if start == math.MaxUint64 {
		return 2 // past the marks 0 and 1
	}
	return start
}
