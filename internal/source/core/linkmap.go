package core

import (
	"cmp"
	"debug/elf"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/module"
)

// maxLinkedMappings allows two for each library of the longest list that is read.
const maxLinkedMappings = 1 << 17

// A placer places files as a debugger does when a core does not list them, as
// qemu's do not: the program by the auxiliary vector, and its libraries by the
// dynamic loader's list. Such a core may lack the files' headers too, and with
// them the build IDs, so a file is checked by where its parts would lie.
//
// A file's bias is what loading it added to the addresses in its headers.
type placer struct {
	in       *source.Input
	core     *corefile.File
	mappings []module.Mapping
}

func mappingsFromLinkMap(in *source.Input, core *corefile.File) []module.Mapping {
	if core.Aux.Entry == 0 {
		in.Warnf("the core has no list of mapped files and no auxiliary vector, so its code cannot be placed")
		return nil
	}
	p := &placer{in: in, core: core}
	program, bias, err := p.placeProgram()
	if err != nil {
		in.Warnf("%w: %w", source.ErrNeedsExecutable, err)
	} else {
		p.placeLibraries(program, bias)
	}
	return p.mappings
}

func (p *placer) placeProgram() (program hostFile, bias uint64, err error) {
	aux := p.core.Aux
	name := cmp.Or(p.core.String(aux.ExecName), p.core.Name, "program")
	p.in.SetMainProgram(name)
	m, program, err := p.open(name, aux.Phdr&^(source.PageSize-1))
	bias = aux.Entry - program.Entry
	if err == nil && !p.programFits(m, &program.Image, bias) {
		m, err = p.refuse(m, program)
	}
	if err != nil {
		// The segment at the entry point is surely the program's. Map that, so that
		// a stack which ends there can name the file.
		if s, ok := p.core.Segment(aux.Entry); ok {
			p.mappings = append(p.mappings, module.Mapping{Start: s.Start, End: s.End, Name: name, Module: m})
		}
		return hostFile{}, 0, err
	}
	p.mapCode(name, m, &program.Image, bias)
	return program, bias, nil
}

func (p *placer) placeLibraries(program hostFile, bias uint64) {
	dynamic := program.Find(elf.PT_DYNAMIC)
	if dynamic == nil {
		return // it is linked statically
	}
	programDynamic := bias + dynamic.Vaddr
	libs, err := p.core.LinkMap(programDynamic)
	if err != nil {
		p.in.Warnf("the dynamic loader's list of libraries is incomplete: %w", err)
	}
	loaderBias := p.core.Aux.Interpreter
	if len(libs) == 0 && loaderBias != 0 {
		// The process died before the loader had made the list.
		libs = []corefile.Library{{Bias: loaderBias}}
	}
	vdso, _ := p.core.Segment(p.core.Aux.VDSO)
	for _, lib := range libs {
		if len(p.mappings) >= maxLinkedMappings {
			p.in.Warnf("the libraries have more than the limit of %d executable segments: the rest have no file", maxLinkedMappings)
			return
		}
		isLoader := loaderBias != 0 && lib.Bias == loaderBias
		if isLoader && lib.Path == "" {
			// Its name points into the program's text, which the core leaves out.
			lib.Path = program.interpreter
		}
		isProgram := lib.Dynamic == programDynamic
		isVDSO := p.core.Aux.VDSO != 0 && vdso.Start <= lib.Dynamic && lib.Dynamic < vdso.End
		if lib.Path != "" && !isProgram && !isVDSO {
			p.placeLibrary(lib)
		}
	}
}

func (p *placer) placeLibrary(lib corefile.Library) {
	m, file, err := p.open(lib.Path, lib.Bias)
	if err == nil && !p.libraryFits(m, &file.Image, lib) {
		m, err = p.refuse(m, file)
	}
	if err == nil {
		p.mapCode(lib.Path, m, &file.Image, lib.Bias)
		return
	}
	// Without headers, take the code between its base and its dynamic section, so
	// that a stack which ends there can name the file.
	const maxSegments = 8
	segments := p.core.From(lib.Bias)
	for _, s := range segments[:min(len(segments), maxSegments)] {
		inLibrary := lib.Bias <= s.Start && s.Start <= lib.Dynamic
		if inLibrary && s.Flags&elf.PF_X != 0 {
			p.mappings = append(p.mappings, module.Mapping{Start: s.Start, End: s.End, Offset: s.Start - lib.Bias, Name: lib.Path, Module: m})
		}
	}
}

// open returns a module and its headers: the file's, or if that cannot be opened,
// those that the core holds at base.
func (p *placer) open(name string, base uint64) (*module.Module, hostFile, error) {
	inCore := corefile.ReadImage(p.core, base)
	m := p.in.Module(p.in.Ref(name, buildIDOf(inCore)))
	file, err := readHostFile(m)
	if err != nil && inCore != nil {
		return m, hostFile{Image: *inCore}, nil
	}
	return m, file, err
}

// mapCode maps the executable segments of a file in whole pages, as the loader does.
func (p *placer) mapCode(name string, m *module.Module, image *corefile.Image, bias uint64) {
	for _, segment := range image.Segments {
		if !isCodeSegment(segment) {
			continue
		}
		start := bias + segment.Vaddr
		end := (start + segment.Filesz + source.PageSize - 1) &^ (source.PageSize - 1)
		intoPage := min(start%source.PageSize, segment.Off)
		p.mappings = append(p.mappings, module.Mapping{Start: start - intoPage, End: end, Offset: segment.Off - intoPage, Name: name, Module: m})
	}
}

// programFits reports whether a file agrees with what the auxiliary vector says
// of the program. A value that the vector lacks agrees with anything.
func (p *placer) programFits(m *module.Module, image *corefile.Image, bias uint64) bool {
	aux := p.core.Aux
	phdr := image.Find(elf.PT_PHDR)
	isAligned := bias%source.PageSize == 0
	sameHeaderCount := aux.Phnum == 0 || aux.Phnum == uint64(len(image.Segments))
	sameHeaderAddr := aux.Phdr == 0 || phdr == nil || bias+phdr.Vaddr == aux.Phdr
	return isAligned && sameHeaderCount && sameHeaderAddr && p.dynamicSectionFits(m, image, bias)
}

// libraryFits reports whether a file agrees with an entry of the loader's list.
func (p *placer) libraryFits(m *module.Module, image *corefile.Image, lib corefile.Library) bool {
	if lib.Dynamic == 0 {
		return true // there is nothing to compare
	}
	dynamic := image.Find(elf.PT_DYNAMIC)
	sameDynamicAddr := dynamic != nil && lib.Bias+dynamic.Vaddr == lib.Dynamic
	return sameDynamicAddr && p.dynamicSectionFits(m, image, lib.Bias)
}

// dynamicSectionFits compares the entries of a file's dynamic section that no loader
// changes with those in the core. DT_FINI follows the code, so it moves with its size.
func (p *placer) dynamicSectionFits(m *module.Module, image *corefile.Image, bias uint64) bool {
	dynamic := image.Find(elf.PT_DYNAMIC)
	if dynamic == nil {
		return true
	}
	fits := true
	_ = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error { // without a file there is nothing to refuse
		for _, tag := range []elf.DynTag{elf.DT_FINI, elf.DT_STRSZ, elf.DT_RELASZ, elf.DT_PLTRELSZ} {
			inFile, _ := o.Main.Dynamic(tag)
			inCore, err := p.core.Dynamic(bias+dynamic.Vaddr, tag)
			if err == nil && inFile != inCore {
				fits = false
			}
		}
		return nil
	})
	return fits
}

// refuse returns a module that fails, in place of one whose file does not fit.
func (p *placer) refuse(m *module.Module, file hostFile) (*module.Module, error) {
	err := layoutError{cmp.Or(file.path, "the file")}
	return p.in.FailedModule(bridge.HandleOf(m).Ref(), err), err
}

// A layoutError is a module.ErrMismatch that was found without a build ID.
type layoutError struct{ path string }

func (e layoutError) Error() string {
	return fmt.Sprintf("%s is not the file that ran: its layout is not the one in the core", e.path)
}

func (layoutError) Unwrap() error { return module.ErrMismatch }
