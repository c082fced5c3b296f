package capture

import (
	"cmp"
	"debug/elf"
	"fmt"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/module"
)

// maxLinkedMappings allows two for each library of the longest list that is read.
const maxLinkedMappings = 1 << 17

// A linker places files as a debugger does when a core does not list them, as
// qemu's do not: the program by the auxiliary vector, and its libraries by the
// dynamic loader's list. Such a core may lack the files' headers too, and with
// them the build IDs, so a file is checked by where its parts would lie.
type linker struct {
	in       *input
	core     *corefile.File
	mappings []module.Mapping
}

func linkedMappings(in *input, core *corefile.File) []module.Mapping {
	l := &linker{in: in, core: core}
	if core.Aux.Entry == 0 {
		in.warnf("the core has no list of mapped files and no auxiliary vector, so its code cannot be placed")
		return nil
	}
	if program, bias, ok := l.program(); ok {
		l.libraries(program, bias)
	}
	return l.mappings
}

// program places the main program.
func (l *linker) program() (program foundFile, bias uint64, ok bool) {
	aux := l.core.Aux
	name := cmp.Or(l.core.String(aux.ExecName), l.core.Name, "program")
	l.in.exe.recorded = name
	m, program, err := l.open(name, aux.Phdr&^(pageSize-1))
	if bias = aux.Entry - program.Entry; err == nil && (!isProgram(&program.Image, aux, bias) || !l.fits(m, &program.Image, bias)) {
		m, err = l.refuse(m, program)
	}
	if err != nil {
		l.in.warnf("%w: %w", ErrNeedsExecutable, err)
		if s, ok := l.core.Segment(aux.Entry); ok {
			l.mappings = append(l.mappings, module.Mapping{Start: s.Start, End: s.End, Name: name, Module: m})
		}
		return program, 0, false
	}
	l.place(name, m, &program.Image, bias)
	return program, bias, true
}

func isProgram(image *corefile.Image, aux corefile.Aux, bias uint64) bool {
	phdr := image.Find(elf.PT_PHDR)
	return bias%pageSize == 0 && (aux.Phnum == 0 || aux.Phnum == uint64(len(image.Segments))) &&
		(aux.Phdr == 0 || phdr == nil || bias+phdr.Vaddr == aux.Phdr)
}

// fits compares the entries of a file's dynamic section that no loader changes
// with those in the core. DT_FINI follows the code, so it moves with its size.
func (l *linker) fits(m *module.Module, image *corefile.Image, bias uint64) bool {
	dynamic, same := image.Find(elf.PT_DYNAMIC), true
	if dynamic == nil {
		return true
	}
	_ = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error { // without a file there is nothing to refuse
		for _, tag := range []elf.DynTag{elf.DT_FINI, elf.DT_STRSZ, elf.DT_RELASZ, elf.DT_PLTRELSZ} {
			inFile, _ := o.Main.Dynamic(tag)
			inCore, err := l.core.Dynamic(bias+dynamic.Vaddr, tag)
			same = same && (err != nil || inFile == inCore)
		}
		return nil
	})
	return same
}

// open returns a module and its headers: those in the core at base, if they are
// there, or else the file's.
func (l *linker) open(name string, base uint64) (*module.Module, foundFile, error) {
	image := corefile.ReadImage(l.core, base)
	m := l.in.module(l.in.ref(name, notedFile{image: image}.buildID()))
	f, err := openFile(m)
	if err != nil && image != nil {
		return m, foundFile{Image: *image}, nil
	}
	return m, f, err
}

// refuse returns a module that fails in place of one whose file does not fit.
func (l *linker) refuse(m *module.Module, f foundFile) (*module.Module, error) {
	err := misfit{cmp.Or(f.path, "the file")}
	return bridge.ModuleOf(bridge.StoreOf(l.in.store).Failed(bridge.HandleOf(m).Ref(), err)), err
}

// A misfit is a mismatch that was found without a build ID.
type misfit struct{ path string }

func (e misfit) Error() string {
	return fmt.Sprintf("%s is not the file that ran: its layout is not the one in the core", e.path)
}

func (misfit) Unwrap() error { return module.ErrMismatch }

func (l *linker) libraries(program foundFile, bias uint64) {
	dynamic := program.Find(elf.PT_DYNAMIC)
	if dynamic == nil {
		return
	}
	libs, err := l.core.LinkMap(bias + dynamic.Vaddr)
	if err != nil {
		l.in.warnf("the dynamic loader's list of libraries is incomplete: %w", err)
	}
	loader := l.core.Aux.Interpreter
	if len(libs) == 0 && loader != 0 { // it died before making the list
		libs = []corefile.Library{{Bias: loader}}
	}
	vdso, _ := l.core.Segment(l.core.Aux.VDSO)
	for _, lib := range libs {
		if len(l.mappings) >= maxLinkedMappings {
			l.in.warnf("the libraries have more than the limit of %d executable segments: the rest have no file", maxLinkedMappings)
			return
		}
		if lib.Path == "" && loader != 0 && lib.Bias == loader {
			lib.Path = program.interpreter // the name points into the program's text
		}
		isVDSO := l.core.Aux.VDSO != 0 && vdso.Start <= lib.Dynamic && lib.Dynamic < vdso.End
		if lib.Path != "" && lib.Dynamic != bias+dynamic.Vaddr && !isVDSO {
			l.library(lib)
		}
	}
}

func (l *linker) library(lib corefile.Library) {
	m, f, err := l.open(lib.Path, lib.Bias)
	if dynamic := f.Find(elf.PT_DYNAMIC); err == nil && lib.Dynamic != 0 && (dynamic == nil || lib.Bias+dynamic.Vaddr != lib.Dynamic || !l.fits(m, &f.Image, lib.Bias)) {
		m, err = l.refuse(m, f)
	}
	if err == nil {
		l.place(lib.Path, m, &f.Image, lib.Bias)
		return
	}
	// Without headers, take the code between its base and its dynamic section, so
	// that a stack which ends there can name the file.
	const mostSegments = 8
	segments := l.core.From(lib.Bias)
	for _, s := range segments[:min(len(segments), mostSegments)] {
		if s.Flags&elf.PF_X != 0 && lib.Bias <= s.Start && s.Start <= lib.Dynamic {
			l.mappings = append(l.mappings, module.Mapping{Start: s.Start, End: s.End, Offset: s.Start - lib.Bias, Name: lib.Path, Module: m})
		}
	}
}

func (l *linker) place(name string, m *module.Module, image *corefile.Image, bias uint64) {
	for _, p := range image.Segments {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			start := bias + p.Vaddr
			slack := min(start%pageSize, p.Off)
			stop := (start + p.Filesz + pageSize - 1) &^ (pageSize - 1)
			l.mappings = append(l.mappings, module.Mapping{Start: start - slack, End: stop, Offset: p.Off - slack, Name: name, Module: m})
		}
	}
}
