package minidump

import (
	"cmp"
	"debug/elf"
	"slices"
	"sort"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/minidump/dumpfile"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// A placer works out the executable mappings of a minidump. The list of modules has the
// build IDs. Where the code was is best taken from /proc/PID/maps, and otherwise from
// each module's base and its file.
type placer struct {
	in          *source.Input
	dump        *dumpfile.File
	modules     []dumpfile.Module // by base
	mainProgram string            // its recorded path, or ""
}

func spaceOf(in *source.Input, dump *dumpfile.File) *module.Space {
	p := &placer{in: in, dump: dump, modules: slices.Clone(dump.Modules)}
	slices.SortStableFunc(p.modules, func(a, b dumpfile.Module) int { return cmp.Compare(a.Base, b.Base) })
	p.mainProgram = p.findMainProgram()
	if in.HasExecutable() {
		in.SetMainProgram(p.mainProgram)
	}
	mappings, placed := p.mappingsFromMaps()
	for i := range p.modules {
		if m := &p.modules[i]; !dump.MapsAreWhole && !placed[m] {
			mappings = append(mappings, p.mappingsFromBase(m)...)
		}
	}
	return p.withGeneratedCode(new(module.Space).Map(mappings...))
}

// findMainProgram goes by the build ID of Options.Executable, then by the entry point,
// and then by the list of modules, in which every writer puts the main program first.
func (p *placer) findMainProgram() string {
	if len(p.dump.Modules) == 0 {
		return p.pathAt(p.dump.Entry)
	}
	first := p.dump.Modules[0]
	for _, m := range p.modules {
		if m.ID != "" && module.BuildID(m.ID) == p.in.ExecutableBuildID() {
			return cmp.Or(p.pathAt(m.Base), m.Name)
		}
	}
	return cmp.Or(p.pathAt(p.dump.Entry), p.pathAt(first.Base), first.Name)
}

// pathAt returns the path that the maps have at addr, or "".
func (p *placer) pathAt(addr uint64) string {
	for i := range p.dump.Maps {
		if row := &p.dump.Maps[i]; row.Start <= addr && addr < row.End {
			return recordedPath(row)
		}
	}
	return ""
}

func recordedPath(row *procmaps.Row) string {
	if row.Deleted {
		return row.Path + source.DeletedSuffix
	}
	return row.Path
}

// mappingsFromMaps gives each row the module at the nearest start of its file below it.
// Names cannot join the two, as the loader's are those of links.
func (p *placer) mappingsFromMaps() (mappings []module.Mapping, placed map[*dumpfile.Module]bool) {
	placed = map[*dumpfile.Module]bool{}
	latest := map[string]*dumpfile.Module{}
	for i := range p.dump.Maps {
		row := &p.dump.Maps[i]
		path := recordedPath(row)
		if m := p.moduleStartingIn(row); m != nil {
			latest[path] = m
		}
		if !row.Executable() {
			continue
		}
		var id string
		if m := latest[path]; m != nil {
			id, placed[m] = m.ID, true
		}
		mapping := module.Mapping{Start: row.Start, End: row.End, Offset: row.Offset, Name: row.Path}
		switch {
		case row.Path == source.VDSOName:
			mapping = p.vdso(row.Start, row.End, id)
		case procmaps.IsFile(row.Path) || (row.Path != "" && id != ""):
			mapping.Module = p.in.Module(p.refOf(path, id))
			mapping = p.in.WithEmbeddedImage(mapping)
		}
		mappings = append(mappings, mapping)
	}
	return mappings, placed
}

func (p *placer) moduleStartingIn(row *procmaps.Row) *dumpfile.Module {
	i := sort.Search(len(p.modules), func(i int) bool { return p.modules[i].Base >= row.Start })
	if i == len(p.modules) || p.modules[i].Base >= row.End {
		return nil
	}
	return &p.modules[i]
}

// mappingsFromBase returns the mappings that the loader made of m's code.
func (p *placer) mappingsFromBase(m *dumpfile.Module) (mappings []module.Mapping) {
	start, end := pageStart(m.Base), source.RangeEnd(m.Base, m.Size)
	if isVDSO(m.Name) {
		return []module.Mapping{p.vdso(start, end, m.ID)}
	}
	ref := p.refOf(m.Name, m.ID)
	file := p.in.Module(ref)
	segments := loadedSegments(file)
	if len(segments) == 0 {
		// The file may yet be fetched, or be at hand where a snapshot of this is read.
		ref.ByAddress = true
		return []module.Mapping{{Start: start, End: end, Name: m.Name, Module: p.in.Module(ref)}}
	}
	bias := start - pageStart(segments[0].Vaddr)
	for _, s := range segments {
		if objfile.IsCodeSegment(s) {
			from, to := pageStart(bias+s.Vaddr), pageStart(bias+s.Vaddr+s.Filesz+source.PageSize-1)
			mappings = append(mappings, module.Mapping{Start: from, End: to, Offset: pageStart(s.Off), Name: m.Name, Module: file})
		}
	}
	return mappings
}

func pageStart(addr uint64) uint64 { return addr &^ (source.PageSize - 1) }

// loadedSegments returns the PT_LOAD segments of m's file, or nil if that is not at hand.
func loadedSegments(m *module.Module) (segments []elf.ProgHeader) {
	const maxSegments = 64 // far above the dozen that a linker writes
	_ = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
		for _, s := range o.Layout().Segments {
			if s.Type == elf.PT_LOAD && len(segments) < maxSegments {
				segments = append(segments, s)
			}
		}
		return nil
	})
	return segments
}

// withGeneratedCode names code that has no file, from a perf map as for a core.
func (p *placer) withGeneratedCode(space *module.Space) *module.Space {
	isGenerated := func(row procmaps.Row) bool { return row.Executable() && row.Path == "" }
	if !slices.ContainsFunc(p.dump.Maps, isGenerated) {
		return space
	}
	root, name := p.in.Options.Root, jit.PerfMapName(p.dump.PID)
	t := jit.Target{
		Space:      space,
		Memory:     p.dump,
		PerfMap:    []jit.Place{jit.Beside(p.in, name), {Root: root, Path: "/tmp/" + name}},
		Root:       root,
		LookBeside: true,
	}
	for _, row := range p.dump.Maps {
		t.Files = append(t.Files, row.Path)
	}
	return jit.ReadCode(p.in, t).Over(space)
}
