package main

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"path"
	"strings"
	"unicode"

	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// A program names the addresses of a traced process.
type program struct {
	store      *module.Store
	symbolizer *symbol.Symbolizer
	modules    []loadedModule
}

type loadedModule struct {
	tracedModule
	file *module.Module // nil if it cannot be trusted
}

// openProgram finds the files that were traced. It fails if one that has
// instrumented code is missing or is another build.
func openProgram(modules []tracedModule, opts *options) (*program, error) {
	p := &program{
		store:      module.NewStore(&module.Options{DebugDirs: opts.debugDirs}),
		symbolizer: symbol.New(nil),
	}
	for _, m := range modules {
		ref := module.Ref{Path: m.path, BuildID: module.BuildID(m.buildID), Root: opts.sysroot}
		if m.flags&mainProgram != 0 && opts.exe != "" {
			ref.Path = opts.exe
			ref.Root = ""
		}
		file := p.store.Module(ref)
		if err := checkIdentity(file, m); err != nil {
			if m.flags&instrumented != 0 {
				p.close()
				return nil, wrongBinary{refusal(ref.Path, m, err)}
			}
			file = nil
		}
		p.modules = append(p.modules, loadedModule{m, file})
	}
	return p, nil
}

func (p *program) close() { _ = p.store.Close() } // it only reads

// A wrongBinary error is a refusal to name addresses from the wrong file.
type wrongBinary struct{ error }

var errOtherCode = errors.New("it was traced without a build ID, and its code differs")

// refusal explains why file cannot stand for m, and what to do about it.
func refusal(file string, m tracedModule, err error) error {
	remedy := "give the folder that holds it with --sysroot"
	if m.flags&mainProgram != 0 {
		remedy = "name it with --exe"
	}
	if errors.Is(err, module.ErrMismatch) || errors.Is(err, errOtherCode) {
		return fmt.Errorf("%s is not the binary that was traced (%w); find that one and %s", file, err, remedy)
	}
	return fmt.Errorf("cannot read the binary that was traced (%w); %s", err, remedy)
}

// checkIdentity returns an error unless file is the one that was traced. The Store
// checks a build ID. Without one, this repeats the recorder's hash of the code.
func checkIdentity(file *module.Module, m tracedModule) error {
	info, err := file.Info()
	if err != nil || m.buildID != "" {
		return err
	}
	f, err := elf.Open(info.Path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	hash := fnv.New64a()
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			if _, err := io.Copy(hash, p.Open()); err != nil {
				return err
			}
		}
	}
	if hash.Sum64() != m.codeHash {
		return errOtherCode
	}
	return nil
}

// resolve returns the inline chain at addr, innermost first. It is never empty,
// and each Function is set: code with no symbol is called "module+0xADDRESS".
func (p *program) resolve(addr uint64) []symbol.Location {
	chain := []symbol.Location{{}}
	fallback := fmt.Sprintf("%#x", addr)
	for _, m := range p.modules {
		if m.start <= addr && addr < m.end {
			fallback = fmt.Sprintf("%s+%#x", path.Base(m.path), addr-m.bias)
			if m.file != nil {
				// Whatever could be found comes back even with an error.
				chain, _ = p.symbolizer.AppendELF(nil, m.file, addr-m.bias)
			}
			break
		}
	}
	for i, l := range chain {
		// In a program that is not PIE, a stub is its function's address.
		chain[i].Function = printable(cmp.Or(strings.TrimSuffix(l.Function, "@plt"), fallback))
		chain[i].File = printable(l.File)
	}
	return chain
}

// printable keeps a name from a file from acting on a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}
