package addr2line

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/relocate"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/tables/index"
	"example.com/unspool/module"
)

// A target is the file that addr2line is asked about.
type target struct {
	module     *module.Module
	base, last uint64 // the addresses given are offsets from base, up to last
}

func openTarget(store *module.Store, opts *Options) (target, error) {
	t := target{module: bridge.ModuleOf(bridge.StoreOf(store).Handle(opts.ref())), last: math.MaxUint64}
	if opts.Prepare != nil {
		opts.Prepare(t.module)
	}
	// The sections of an object file all start at zero, so it is linked in memory first.
	var linked []byte
	err := t.use(func(o *objfile.OpenModule) (err error) {
		if o.Main.Type == elf.ET_REL {
			debug, _ := o.DWARF()
			linked, err = relocate.Link(cmp.Or(debug, o.Main))
		}
		return err
	})
	if linked != nil {
		t.module = store.Image(opts.File, bytes.NewReader(linked), int64(len(linked)))
	}
	wholeFile := opts.Section == "" && linked == nil
	if err != nil || wholeFile {
		return t, err
	}
	err = t.use(func(o *objfile.OpenModule) error { return t.selectSection(o.Main, opts.Section) })
	return t, err
}

func (t *target) use(fn func(*objfile.OpenModule) error) error {
	return bridge.HandleOf(t.module).Use(fn)
}

// isIndexed reports whether the answers come from an index.
func (t *target) isIndexed() (indexed bool) {
	_ = t.use(func(o *objfile.OpenModule) error { // lookups report any error
		saved, _ := o.Saved()
		indexed = saved != nil
		return nil
	})
	return indexed
}

// fileOfSymbol returns what GNU and LLVM print for code that has no lines. The
// library does not give it: it is no path, and for Rust not even a file.
func fileOfSymbol(o *objfile.OpenModule, addr uint64) (name string) {
	// The lookup has reported any error.
	if saved, _ := o.Saved(); saved != nil {
		err := saved.LookupSymbol(addr, func(f index.Frame) { name = f.File })
		if err == nil {
			return name
		}
	}
	if table, err := symtab.Of(o); err == nil {
		name = strings.Clone(table.SourceFile(addr))
	}
	return name
}

// selectSection takes the first section of code if name is empty.
func (t *target) selectSection(f *objfile.ELF, name string) error {
	i := slices.IndexFunc(f.Sections, func(s objfile.Section) bool {
		if name == "" {
			return s.Size > 0 && s.Flags&elf.SHF_EXECINSTR != 0
		}
		return s.Size > 0 && s.Name == name
	})
	if i < 0 {
		return fmt.Errorf("%s: cannot find section %s", f.Path, cmp.Or(name, ".text"))
	}
	t.base, t.last = f.Sections[i].Addr, f.Sections[i].Size-1
	return nil
}

// ref names the file. With a sysroot, that is a path inside it, with or without
// the sysroot in front, or else a file elsewhere whose debug files are inside.
func (o *Options) ref() objfile.Ref {
	if o.Sysroot == "" {
		return objfile.Ref{Path: o.File}
	}
	root, _ := filepath.Abs(o.Sysroot)
	exe, _ := filepath.Abs(o.File)
	if inside, err := filepath.Rel(root, exe); err == nil && filepath.IsLocal(inside) {
		return objfile.Ref{Path: "/" + filepath.ToSlash(inside), Root: root}
	}
	ref := objfile.Ref{Path: o.File, Root: root}
	if _, err := os.Lstat(filepath.Join(root, o.File)); err != nil {
		ref.First = []string{o.File}
	}
	return ref
}
