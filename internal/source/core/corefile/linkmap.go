package corefile

import (
	"debug/elf"
	"encoding/binary"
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

// LinkMap follows DT_DEBUG, in the main program's dynamic section at dynamic,
// to the list of loaded files. The structures are those of <link.h>. What was
// read before an error is returned with it.
func (f *File) LinkMap(dynamic uint64) ([]Library, error) {
	var libs []Library
	seen := map[uint64]bool{}
	debug, err := f.Dynamic(dynamic, elf.DT_DEBUG)
	for debug != 0 && err == nil && !seen[debug] {
		if seen[debug] = true; len(seen) > 2*maxLibraries {
			return libs, errTooManyLibraries
		}
		var r [2]uint64 // r_version, r_map
		if err = f.words(r[:], debug); err != nil {
			break
		}
		if libs, err = f.namespace(libs, r[1], seen); err != nil || uint32(r[0]) < 2 {
			break
		}
		// From version 2, r_next leads to the namespaces that dlmopen made.
		const rNext = 40
		err = f.words(r[:1], debug+rNext)
		debug = r[0]
	}
	return libs, err
}

var errTooManyLibraries = fmt.Errorf("more than the limit of %d libraries", maxLibraries)

// Dynamic returns the value of a tag in the dynamic section at dynamic, or 0.
func (f *File) Dynamic(dynamic uint64, tag elf.DynTag) (uint64, error) {
	var entry [2]uint64
	for i := range uint64(maxDynamic) {
		if err := f.words(entry[:], dynamic+16*i); err != nil || entry[0] == uint64(elf.DT_NULL) {
			return 0, err
		}
		if entry[0] == uint64(tag) {
			return entry[1], nil
		}
	}
	return 0, nil
}

func (f *File) namespace(libs []Library, next uint64, seen map[uint64]bool) ([]Library, error) {
	for next != 0 && !seen[next] {
		if seen[next] = true; len(libs) == maxLibraries {
			return libs, errTooManyLibraries
		}
		var l [4]uint64 // l_addr, l_name, l_ld, l_next
		if err := f.words(l[:], next); err != nil {
			return libs, err
		}
		libs, next = append(libs, Library{Path: f.String(l[1]), Bias: l[0], Dynamic: l[2]}), l[3]
	}
	return libs, nil
}

func (f *File) words(dst []uint64, addr uint64) error {
	raw := make([]byte, 8*len(dst))
	if _, err := f.ReadMemory(raw, addr); err != nil {
		return fmt.Errorf("reading %#x: %w", addr, err)
	}
	for i := range dst {
		dst[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	return nil
}
