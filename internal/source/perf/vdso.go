package perf

import (
	"cmp"
	"fmt"
	"io/fs"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/module"
)

// vdsoModule finds the image of the vDSO, which a recording does not hold. It may
// be in perf's cache, or be the same as this process's own.
func (f *files) vdsoModule(r *perfdata.Mmap) *module.Module {
	id := cmp.Or(r.BuildID, f.onlyListedID(source.VDSOName))
	var candidates [][]byte
	for _, path := range f.cachePaths(id, "vdso") {
		candidates = append(candidates, readPrefix(path, source.MaxVDSOSize))
	}
	// With no build ID to check it by, our own must be of the same kernel and size.
	own := source.OwnVDSO()
	if id != "" || (f.isOfRunningKernel() && uint64(len(own)) == r.Len) {
		candidates = append(candidates, own)
	}
	for _, data := range candidates {
		m := f.in.Image(source.VDSOName, data)
		if m != nil && opensWithID(m, id) {
			return m
		}
	}
	err := fmt.Errorf("%s: %w: it is not this kernel's, nor in perf's build ID cache", source.VDSOName, fs.ErrNotExist)
	return f.in.FailedModule(objfile.Ref{Path: source.VDSOName, BuildID: id}, err)
}

// opensWithID reports whether m is usable, and has the build ID if one is given.
func opensWithID(m *module.Module, id string) bool {
	found, err := source.BuildIDOf(m)
	return err == nil && (id == "" || objfile.BuildIDMatches(found, id))
}
