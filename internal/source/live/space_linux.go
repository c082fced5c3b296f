package live

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// SpaceOf returns the address space of a process, which goes on running. The ID may
// be that of any of its threads.
func SpaceOf(in *source.Input, id int) (*module.Space, error) {
	pid, err := processOf(id)
	if err != nil {
		return nil, err
	}
	p := &process{in: in, pid: pid}
	if err := p.findThread(); err != nil {
		return nil, err
	}
	p.findRoot()
	// Reading its memory takes the right to trace it. A profiler may well lack that
	// and still be allowed to read its maps.
	memoryErr := p.openMemory()
	defer p.close()
	if err := p.readMaps(); err != nil {
		return nil, err
	}
	if memoryErr != nil {
		in.Warnf("its memory cannot be read, so its files are not checked by build ID: %w", memoryErr)
	}
	p.openFiles()
	return p.spaceWithPerfMap(), nil
}

// OwnSpace returns the address space of the calling process. Its files are opened
// only when they are needed, since the links in /proc will still be there.
func OwnSpace(in *source.Input) (*module.Space, error) {
	p := &process{in: in, pid: os.Getpid(), tid: os.Getpid()}
	// A process that is not dumpable cannot open its own memory, and does without
	// build IDs and the vDSO.
	_ = p.openMemory()
	defer p.close()
	if err := p.readMaps(); err != nil {
		return nil, err
	}
	return p.spaceWithPerfMap(), nil
}

// A fileKey tells the mapped files apart. The path alone does not, if a library
// was replaced and loaded again.
type fileKey struct {
	path  string
	inode uint64
}

// codeMappings returns the executable ones among p.rows, with their modules.
func (p *process) codeMappings() (mappings []module.Mapping) {
	program, _ := os.Readlink(p.path("exe"))
	p.in.SetMainProgram(program)

	headerAddrs := map[fileKey]uint64{} // where each file's first page is mapped
	modules := map[fileKey]*module.Module{}
	moduleOf := func(row procmaps.Row) *module.Module {
		file := fileKey{row.Path, row.Inode}
		// This is a wider test than procmaps.IsFile, for even a memfd may hold a program.
		mayBeFile := row.Path != "" && !strings.HasPrefix(row.Path, "[")
		if mayBeFile && modules[file] == nil {
			modules[file] = p.module(row, headerAddrs[file], recordedPath(row) == program)
		}
		return modules[file]
	}
	for _, row := range p.rows {
		file := fileKey{row.Path, row.Inode}
		isFirstPage := row.Offset == 0 && row.Inode != 0
		if _, seen := headerAddrs[file]; isFirstPage && !seen {
			headerAddrs[file] = row.Start
		}
		if !row.Executable() {
			continue
		}
		if row.Path == source.VDSOName {
			mappings = append(mappings, p.vdso(row))
			continue
		}
		m := module.Mapping{Start: row.Start, End: row.End, Offset: row.Offset, Name: row.Path, Module: moduleOf(row)}
		mappings = append(mappings, p.in.WithEmbeddedImage(m))
	}
	return append(mappings, p.movedText(moduleOf)...)
}

// vdso returns the mapping of the vDSO. If the process's memory cannot be read, our
// own vDSO stands in: the kernel gives every 64-bit process the same one.
func (p *process) vdso(row procmaps.Row) module.Mapping {
	var mem machine.Memory = p
	if p.mem == nil {
		own := source.OwnVDSO()
		is64Bit := row.Start > math.MaxUint32
		if is64Bit && uint64(len(own)) == row.End-row.Start {
			mem = &machine.Bytes{Addr: row.Start, Data: own}
		}
	}
	return p.in.VDSO(mem, row.Start, row.End)
}

// recordedPath returns a mapping's path as the kernel shows it.
func recordedPath(row procmaps.Row) string {
	if row.Deleted {
		return row.Path + source.DeletedSuffix
	}
	return row.Path
}

// module finds the file of a mapping whose first page is mapped at headerAddr. The
// links in /proc lead to the very file, but map_files needs a capability. Any
// other way is checked by the build ID in the process's memory.
func (p *process) module(row procmaps.Row, headerAddr uint64, isProgram bool) *module.Module {
	var id module.BuildID
	if image := corefile.ReadImage(p, headerAddr); image != nil {
		id = module.BuildID(image.BuildID)
	} else if !procmaps.IsFile(row.Path) {
		return nil // it is shared memory with generated code
	}
	ref := p.in.Ref(recordedPath(row), id)
	ref.Root = cmp.Or(ref.Root, p.root)

	// Leave out a link that we may not follow, or a file that is simply missing
	// would be reported as a lack of permission.
	link := p.path(fmt.Sprintf("map_files/%x-%x", row.Start, row.End))
	if _, err := os.Stat(link); !errors.Is(err, fs.ErrPermission) {
		ref.First = append(ref.First, link)
	}
	if isProgram {
		ref.First = append(ref.First, p.path("exe"))
	}
	return p.in.Module(ref)
}

// openFiles opens every module now, while the links in /proc lead to them.
func (p *process) openFiles() {
	for m := range p.space.All() {
		source.HasFile(m) // a failure will end the stacks that need the file
	}
}

// spaceWithPerfMap returns the address space with names for its generated code.
func (p *process) spaceWithPerfMap() *module.Space {
	return jit.WithLivePerfMap(p.space, p.tid, p.in.Warn)
}
