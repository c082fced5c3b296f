package core

import (
	"debug/elf"
	"errors"
	"io/fs"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// A notedFile is an entry of NT_FILE.
type notedFile struct {
	corefile.FileMapping
	image *corefile.Image // the ELF headers that the core holds for the file, or nil
}

// mappingsFromFileNote returns the executable ones among the mappings of NT_FILE.
func mappingsFromFileNote(in *source.Input, core *corefile.File) []module.Mapping {
	files := notedFiles(core)
	if in.HasExecutable() {
		in.SetMainProgram(mainProgram(files, in.ExecutableBuildID(), core.Aux.Entry))
	}
	var mappings []module.Mapping
	for _, f := range files {
		segment, hasSegment := core.Segment(f.Start)
		if hasSegment && segment.Flags&elf.PF_X == 0 {
			continue
		}
		m := module.Mapping{Start: f.Start, End: f.End, Offset: f.Offset, Name: source.TrimDeleted(f.Path)}
		if id := buildIDOf(f.image); id != "" || procmaps.IsFile(f.Path) {
			m.Module = in.Module(in.Ref(f.Path, id))
		}
		switch inner := in.WithEmbeddedImage(m); {
		case inner.Module != m.Module:
			mappings = append(mappings, inner)
		case hasSegment || wasExecutable(core, f, m.Module):
			mappings = append(mappings, m)
		}
	}
	return append(mappings, movedText(in, core, files)...)
}

// movedText returns the mappings of files' code that the process has moved to
// anonymous memory.
func movedText(in *source.Input, core *corefile.File, files []notedFile) (mappings []module.Mapping) {
	finder := source.MovedTextFinder{Memory: core}
	for _, f := range files {
		if source.MayHoldMovedText(f.Path) {
			continue
		}
		finder.Files = append(finder.Files, source.MappedFile{
			Mapping: module.Mapping{Start: f.Start, End: f.End, Offset: f.Offset, Name: source.TrimDeleted(f.Path)},
			Module:  func() *module.Module { return in.Module(in.Ref(f.Path, buildIDOf(f.image))) },
		})
	}
	for _, s := range core.Segments {
		f, _ := core.FileAt(s.Start)
		isSavedCode := s.Flags&elf.PF_X != 0 && s.Saved > 0
		if isSavedCode && s.Start != core.Aux.VDSO && source.MayHoldMovedText(f.Path) {
			mappings = finder.Append(mappings, s.Start, s.End)
		}
	}
	return mappings
}

// notedFiles gives each mapping the headers at the nearest start of its file
// below it. One path may stand for two files, if a library was replaced and
// loaded again.
func notedFiles(core *corefile.File) []notedFile {
	files := make([]notedFile, len(core.Files))
	latest := map[string]*corefile.Image{}
	for i, f := range core.Files {
		if f.Offset == 0 {
			// Headers without a build ID replace no others: they may be the same
			// file's first page, mapped again for a later segment.
			image := corefile.ReadImage(core, f.Start)
			if buildIDOf(image) != "" || latest[f.Path] == nil {
				latest[f.Path] = image
			}
		}
		files[i] = notedFile{f, latest[f.Path]}
	}
	return files
}

// mainProgram returns the recorded path that Options.Executable stands for, or "".
// Its build ID counts for more than the entry point, which is the loader's for a
// program that was started through ld.so.
func mainProgram(files []notedFile, id module.BuildID, entry uint64) string {
	for _, f := range files {
		if id != "" && buildIDOf(f.image) == id {
			return f.Path
		}
	}
	for _, f := range files {
		if f.Start <= entry && entry < f.End {
			return f.Path
		}
	}
	return ""
}

// wasExecutable decides for a mapping that has no segment in the core, and so no
// permissions: gcore leaves out those whose bytes are in a file. The module may be nil.
func wasExecutable(core *corefile.File, f notedFile, m *module.Module) bool {
	image := f.image
	if image == nil {
		if m == nil {
			return false
		}
		onHost, err := readHostFile(m)
		if err != nil {
			// If it is missing it may be code, and a stack that meets it should name it.
			return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
		}
		image = &onHost.Image
	}
	// The offset alone does not tell: lld puts all of a small program in one page,
	// and a library may be mapped as data too. So the segments must also lie as
	// the loader would have put them.
	endOffset := f.Offset + (f.End - f.Start)
	for _, p := range image.Segments {
		overlaps := p.Off < endOffset && f.Offset < p.Off+p.Filesz
		bias := f.Start + (p.Off - f.Offset) - p.Vaddr
		if isCodeSegment(p) && overlaps && isLoadedAt(core, f.Path, image, bias) {
			return true
		}
	}
	return false
}

// isLoadedAt reports whether every segment of a file is mapped as it would be at bias.
func isLoadedAt(core *corefile.File, path string, image *corefile.Image, bias uint64) bool {
	for _, p := range image.Segments {
		if p.Type != elf.PT_LOAD || p.Filesz == 0 {
			continue
		}
		addr := bias + p.Vaddr
		f, ok := core.FileAt(addr)
		if !ok || f.Path != path || f.Offset+(addr-f.Start) != p.Off {
			return false
		}
	}
	return true
}
