package unwind

import (
	"fmt"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A region is a mapping, with the objfile.CodeIDs that name its code in the cache.
// Those are the file's, so every process that maps the file shares its rules. A
// mapping with no file that can be used has IDs of its own.
type region struct {
	mapping    *module.Mapping // as it was first mapped; later ones may cover parts of it
	start, end uint64          // the addresses that are still mapped and lie within the file
	idBias     uint64          // the CodeID of address a is a + idBias
	file       *objfile.Handle // nil if there is no file that can be used
	err        error           // why the mapping's Module cannot be used
}

// find sets r to the mapping that holds addr, and reports whether there is one.
// Even so r.holds(addr) is false if addr lies past the end of the file.
func (r *region) find(space bridge.Ranges, addr uint64) bool {
	mapped := space.Find(addr)
	if mapped == nil {
		return false
	}
	m := &mapped.Value.Value
	r.mapping = m
	r.start = mapped.Start
	r.file = nil
	r.err = nil

	// firstID is the ID of the byte at m.Start, and size bytes from there have one.
	firstID := mapped.Value.FirstID
	size := uint64(objfile.MaxCodeIDs)
	if file := bridge.HandleOf(m.Module); file != nil {
		fileID, fileSize, err := file.CodeIDs()
		r.err = err
		if err == nil {
			r.file = file
			firstID = fileID + objfile.CodeID(m.Offset)
			size = fileSize - min(m.Offset, fileSize)
		}
	}
	r.idBias = uint64(firstID) - m.Start
	r.end = max(m.Start+min(mapped.End-m.Start, size), r.start)
	return true
}

func (r *region) holds(addr uint64) bool { return addr >= r.start && addr < r.end }

func (r *region) codeID(addr uint64) objfile.CodeID { return objfile.CodeID(addr + r.idBias) }

// keyOf returns the cache key of f's rule, and reports whether f has one.
//
// A return address may lie just past the region. It then has a key all the same,
// because every range of IDs has one to spare at its end.
func (r *region) keyOf(f Frame, a machine.Arch) (key cacheKey, ok bool) {
	return keyOf(r.codeID(f.PC), a, f.Exact), r.holds(f.Addr()) || r.holds(f.PC)
}

// fileOffset returns where the byte at addr lies in the file.
func (r *region) fileOffset(addr uint64) uint64 { return addr - r.mapping.Start + r.mapping.Offset }

func (r *region) errOutsideFile(addr uint64) error {
	return fmt.Errorf("%s: it has no code at offset %#x, so it is not the file that ran", r.file.Ref().Path, r.fileOffset(addr))
}
