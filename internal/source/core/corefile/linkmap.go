package corefile

import (
	"debug/elf"
	"fmt"
)

const (
	maxLibraries = 1 << 16
	// maxDynamic is far above the 40 or so entries of a real dynamic section.
	maxDynamic = 1 << 10
)

// A Library is one entry of the dynamic loader's list.
type Library struct {
	Path    string // empty if the core does not hold it
	Bias    uint64 // l_addr: added to the addresses in the file
	Dynamic uint64 // l_ld: where its dynamic section is
}

var errTooManyLibraries = fmt.Errorf("more than the limit of %d libraries", maxLibraries)

// LinkMap follows DT_DEBUG, in the main program's dynamic section at dynamic,
// to the list of loaded files. The structures are those of <link.h>. What was
// read before an error is returned with it.
func (f *File) LinkMap(dynamic uint64) ([]Library, error) {
	rDebug, err := f.Dynamic(dynamic, elf.DT_DEBUG)
	if err != nil {
		return nil, err
	}
	w := linkMapWalker{core: f, seen: map[uint64]bool{}}
	for err == nil && w.firstVisit(rDebug) {
		rDebug, err = w.readNamespace(rDebug)
	}
	return w.libraries, err
}

// A linkMapWalker collects the libraries of the dynamic loader's lists.
type linkMapWalker struct {
	core      *File
	seen      map[uint64]bool // a crash may have left a list with a cycle
	libraries []Library
}

// firstVisit notes the address of a structure, and reports false if it is null
// or was noted before. Either ends a list.
func (w *linkMapWalker) firstVisit(addr uint64) bool {
	if addr == 0 || w.seen[addr] {
		return false
	}
	w.seen[addr] = true
	return true
}

// readNamespace reads the libraries of the struct r_debug at addr, and returns
// the address of the next such struct, or 0.
func (w *linkMapWalker) readNamespace(addr uint64) (next uint64, err error) {
	// Empty namespaces add no libraries, so their number needs a limit of its own.
	if len(w.seen) > 2*maxLibraries {
		return 0, errTooManyLibraries
	}
	rDebug, err := w.core.readWords(addr, 2)
	if err != nil {
		return 0, err
	}
	rVersion, rMap := uint32(rDebug[0]), rDebug[1]
	if err := w.readLibraries(rMap); err != nil {
		return 0, err
	}
	// From version 2, r_next leads to the namespaces that dlmopen made.
	if rVersion < 2 {
		return 0, nil
	}
	const rNextOffset = 40
	rNext, err := w.core.readWords(addr+rNextOffset, 1)
	if err != nil {
		return 0, err
	}
	return rNext[0], nil
}

// readLibraries reads the list of struct link_map that starts at addr.
func (w *linkMapWalker) readLibraries(addr uint64) error {
	const lAddr, lName, lLD, lNext = 0, 1, 2, 3
	for w.firstVisit(addr) {
		if len(w.libraries) == maxLibraries {
			return errTooManyLibraries
		}
		entry, err := w.core.readWords(addr, lNext+1)
		if err != nil {
			return err
		}
		w.libraries = append(w.libraries, Library{Path: w.core.String(entry[lName]), Bias: entry[lAddr], Dynamic: entry[lLD]})
		addr = entry[lNext]
	}
	return nil
}

// Dynamic returns the value of a tag in the dynamic section at dynamic, or 0.
func (f *File) Dynamic(dynamic uint64, tag elf.DynTag) (uint64, error) {
	const entrySize = 16 // Elf64_Dyn
	for i := range uint64(maxDynamic) {
		entry, err := f.readWords(dynamic+i*entrySize, 2)
		if err != nil {
			return 0, err
		}
		switch dTag, dVal := entry[0], entry[1]; dTag {
		case uint64(elf.DT_NULL):
			return 0, nil
		case uint64(tag):
			return dVal, nil
		}
	}
	return 0, nil
}
