package capture

import (
	"debug/elf"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// maxVDSO is far above the two to four pages of a real one.
const maxVDSO = 1 << 20

// coreSpace returns the executable mappings of a core: first every executable
// segment as anonymous code, and over those the files that can be placed.
func coreSpace(in *input, core *corefile.File) *module.Space {
	var mappings []module.Mapping
	for _, s := range core.Segments {
		if s.Flags&elf.PF_X != 0 {
			mappings = append(mappings, module.Mapping{Start: s.Start, End: s.End})
		}
	}
	if len(core.Files) > 0 {
		mappings = append(mappings, notedMappings(in, core)...)
	} else {
		mappings = append(mappings, linkedMappings(in, core)...)
	}
	if s, ok := core.Segment(core.Aux.VDSO); ok && core.Aux.VDSO != 0 {
		mappings = append(mappings, vdsoMapping(in, core, core.Aux.VDSO, s.End))
	}
	return new(module.Space).Map(mappings...)
}

func vdsoMapping(in *input, mem machine.Memory, start, end uint64) module.Mapping {
	data := make([]byte, min(end-start, maxVDSO))
	n, _ := mem.ReadMemory(data, start)
	return module.Mapping{Start: start, End: end, Name: vdsoName, Module: in.image(vdsoName, data[:n])}
}

// A notedFile is an entry of NT_FILE, with the ELF headers that the core holds
// for its file, if any.
type notedFile struct {
	corefile.FileMapping
	image *corefile.Image
}

func (f notedFile) buildID() module.BuildID {
	if f.image == nil {
		return ""
	}
	return module.BuildID(f.image.BuildID)
}

// notedMappings returns the executable ones among the mappings of NT_FILE.
func notedMappings(in *input, core *corefile.File) []module.Mapping {
	files := withImages(core)
	if in.exe.path != "" {
		in.exe.recorded = mainProgram(in, core, files)
	}
	var mappings []module.Mapping
	for _, f := range files {
		s, dumped := core.Segment(f.Start)
		if dumped && s.Flags&elf.PF_X == 0 {
			continue
		}
		m := module.Mapping{Start: f.Start, End: f.End, Offset: f.Offset, Name: strings.TrimSuffix(f.Path, deletedSuffix)}
		if procmaps.IsFile(f.Path) || f.buildID() != "" {
			m.Module = in.module(in.ref(f.Path, f.buildID()))
		}
		if dumped || wasExecutable(core, f, m.Module) {
			mappings = append(mappings, m)
		}
	}
	return mappings
}

// withImages gives each mapping the headers at the nearest start of its file
// below it. One path may stand for two files, if a library was replaced and
// loaded again.
func withImages(core *corefile.File) []notedFile {
	files := make([]notedFile, len(core.Files))
	latest := map[string]*corefile.Image{}
	for i, f := range core.Files {
		if f.Offset == 0 {
			if image := corefile.ReadImage(core, f.Start); image != nil && (image.BuildID != "" || latest[f.Path] == nil) {
				latest[f.Path] = image
			}
		}
		files[i] = notedFile{f, latest[f.Path]}
	}
	return files
}

// mainProgram returns the recorded path that Options.Executable stands for. Its
// build ID comes before the entry point, which is the loader's for a program
// that was started through ld.so.
func mainProgram(in *input, core *corefile.File, files []notedFile) string {
	i := slices.IndexFunc(files, func(f notedFile) bool { return in.exe.id != "" && f.buildID() == in.exe.id })
	if i < 0 {
		i = slices.IndexFunc(files, func(f notedFile) bool { return f.Start <= core.Aux.Entry && core.Aux.Entry < f.End })
	}
	if i < 0 {
		return ""
	}
	return files[i].Path
}

// wasExecutable decides for a mapping that has no segment in the core, and so no
// permissions: gcore leaves out those whose bytes are in a file.
func wasExecutable(core *corefile.File, f notedFile, m *module.Module) bool {
	image := f.image
	if image == nil {
		if m == nil {
			return false
		}
		found, err := openFile(m)
		if err != nil {
			// If it is missing it may be code, and a stack that meets it should name it.
			return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
		}
		image = &found.Image
	}
	// The offset alone does not tell: lld puts all of a small program in one page,
	// and a library may be mapped as data too. So the segments must also lie as
	// the loader would have put them.
	return slices.ContainsFunc(image.Segments, func(p elf.ProgHeader) bool {
		holdsCode := p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && p.Off < f.Offset+(f.End-f.Start) && f.Offset < p.Off+p.Filesz
		return holdsCode && loadedAt(core, f.Path, image, f.Start+(p.Off-f.Offset)-p.Vaddr)
	})
}

// loadedAt reports whether every segment of a file is mapped as it would be at bias.
func loadedAt(core *corefile.File, path string, image *corefile.Image, bias uint64) bool {
	for _, p := range image.Segments {
		if p.Type != elf.PT_LOAD || p.Filesz == 0 {
			continue
		}
		f, ok := core.FileAt(bias + p.Vaddr)
		if !ok || f.Path != path || f.Offset+(bias+p.Vaddr-f.Start) != p.Off {
			return false
		}
	}
	return true
}
