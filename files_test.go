package unspool_test

import (
	"context"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// splitProgram returns a directory with a stripped copy of a fixture and its debug file.
func splitProgram(t *testing.T, f testbins.Fixture) string {
	dir, objcopy := t.TempDir(), testenv.Tool(t, "llvm-objcopy-19")
	testenv.Run(t, dir, objcopy, "--only-keep-debug", f.Program, "names")
	testenv.Run(t, dir, objcopy, "--strip-all", f.Program, "code")
	return dir
}

// confinedStack returns the first stack of a core that may reach no file by its path.
func confinedStack(t *testing.T, core string, opts unspool.Options) *unspool.Stack {
	opts.Capture = capture.Options{Root: t.TempDir(), Confine: true}
	for stack, err := range unspool.File(t.Context(), core, &opts) {
		if err != nil {
			t.Fatal(err)
		}
		return stack
	}
	t.Fatal("no stack")
	return nil
}

func TestSuppliedFilesServeAConfinedCapture(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	store := module.NewStore(&module.Options{Files: []string{splitProgram(t, f)}})
	defer func() { _ = store.Close() }()
	stack := confinedStack(t, f.Core, unspool.Options{Store: store})
	if len(stack.Frames) != len(f.Frames) || stack.Frames[0].Line != f.Frames[0].Line || store.FileWarnings() != nil {
		t.Errorf("%v%v", stack, store.FileWarnings())
	}
}

// A debugFileServer has one debug file, and no program.
type debugFileServer string

func (path debugFileServer) Fetch(_ context.Context, _ module.BuildID, a module.Artifact) (string, error) {
	if a != module.DebugInfo {
		return "", fs.ErrNotExist
	}
	return string(path), nil
}

func TestFetchedDebugFileNamesAMissingProgram(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	stack := confinedStack(t, f.Core, unspool.Options{Fetcher: debugFileServer(filepath.Join(splitProgram(t, f), "names"))})
	if stack.Frames[0].Function != f.Frames[0].Function {
		t.Error(stack)
	}
}

// The program's own headers say where its code is mapped from.
func TestMappingIsNamedFromADebugFileAlone(t *testing.T) {
	testenv.Host(t)
	const source = `
		const char data[5000] = {1};
		void before(void) { __asm__(".fill 6000"); }
		void wanted(void) {}
		void _start(void) { __asm__(".fill 6000"); }`
	const id, page, start = "0123456789abcdef", 4096, 0x7f0000000000
	for _, c := range []struct{ linker, flag, stripper string }{
		{"bfd", "-pie", "objcopy"},
		{"bfd", "-static", "eu-strip"},
		{"bfd", "-Wl,-z,max-page-size=0x200000", "objcopy"},
		{"gold", "-no-pie", "objcopy"},
		{"mold", "-pie", "objcopy"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "p.c"), []byte(source), 0o644); err != nil {
			t.Fatal(err)
		}
		testenv.Tool(t, "ld."+c.linker)
		testenv.Run(t, dir, testenv.Tool(t, "gcc"), "-g", "-nostdlib", "-fuse-ld="+c.linker, c.flag, "-Wl,--build-id=0x"+id, "p.c", "-o", "p")
		code, wanted := codeAndSymbol(t, filepath.Join(dir, "p"), "wanted")
		if c.stripper == "objcopy" {
			testenv.Run(t, dir, testenv.Tool(t, c.stripper), "--only-keep-debug", "p", "names")
		} else {
			testenv.Run(t, dir, testenv.Tool(t, c.stripper), "-f", "names", "p")
		}

		store := module.NewStore(&module.Options{Files: []string{filepath.Join(dir, "names")}})
		offset := code.Off &^ (page - 1)
		size := (code.Off+code.Filesz+page-1)&^(page-1) - offset
		m := module.Mapping{Start: start, End: start + size, Offset: offset, Module: store.Module(module.Ref{BuildID: id})}
		addr := start + code.Off - offset + wanted - code.Vaddr
		got, err := symbol.New(nil).AppendProcess(nil, new(module.Space).Map(m), addr)
		if err != nil || got[0].Function != "wanted" {
			t.Errorf("%v: %+v, %v", c, got, err)
		}
		// A tool has put another page before the code, so this offset is in the next function.
		m.Offset += page
		got, err = symbol.New(nil).AppendProcess(nil, new(module.Space).Map(m), addr)
		if !errors.Is(err, module.ErrMismatch) || got[0].Function != "" {
			t.Errorf("%v, moved: %+v, %v", c, got, err)
		}
		_ = store.Close()
	}
}

func codeAndSymbol(t *testing.T, path, name string) (code elf.ProgHeader, addr uint64) {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			code = p.ProgHeader
		}
	}
	symbols, _ := f.Symbols()
	for _, s := range symbols {
		if s.Name == name {
			addr = s.Value
		}
	}
	return code, addr
}
