package capture

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

const (
	kernelName = "[kernel.kallsyms]"
	// kernelStart is below every kernel address of the three architectures.
	kernelStart = 0xff00000000000000
)

// hostKallsyms is a variable for tests.
var hostKallsyms = "/proc/kallsyms"

var errKernelHidden = errors.New("kernel.kptr_restrict hid the kernel's address from perf: record as root, or with that set to 0")

// perfKernel is the kernel's part of every address space of a recording.
type perfKernel struct {
	files *perfFiles
	space *module.Space

	// The record of the kernel's code gives the address of one symbol, which
	// shows where KASLR put it.
	text   *perfdata.Mmap
	anchor string

	searched bool
	image    *module.Module // a vmlinux
	offset   uint64         // of the anchor in image
	symbols  *textsyms.Kallsyms
	shift    uint64 // from symbols to the recording
}

func (k *perfKernel) mmap(r *perfdata.Mmap) {
	name := r.Path
	if anchor, ok := strings.CutPrefix(r.Path, kernelName); ok {
		if r.Start == 0 { // hidden
			return
		}
		k.text, k.anchor, name = r, cmp.Or(anchor, "_text"), kernelName
		if r.BuildID != "" {
			k.files.list(&perfdata.BuildID{Path: kernelName, ID: r.BuildID})
		}
	}
	k.space = k.space.Map(module.Mapping{Start: r.Start, End: rangeEnd(r.Start, r.Len), Name: name})
}

func (k *perfKernel) ksymbol(r *perfdata.Ksymbol) {
	s := &textsyms.Symbol{Start: r.Start, End: rangeEnd(r.Start, r.Len), Name: r.Name}
	if r.Removed {
		k.space = k.space.Unmap(s.Start, s.End)
	} else {
		k.space = k.space.Map(module.Mapping{Start: s.Start, End: s.End, Name: "[kernel.generated]", Resolver: oneSymbol{s}})
	}
}

// cover returns a process's space with the kernel's mapping of addr. Processes
// get only the mappings that their samples hit, so that a change to the kernel
// costs the same however many there are.
func (k *perfKernel) cover(space *module.Space, addr uint64) *module.Space {
	m, ok := k.space.Find(addr)
	if !ok {
		if addr < kernelStart {
			return space
		}
		// No record tells of start-up code, nor of anything under kptr_restrict.
		m = module.Mapping{Start: addr, End: rangeEnd(addr, 1), Name: kernelName}
	}
	if m.Resolver == nil && m.Module == nil {
		if m = k.named(m); ok && (m.Resolver != nil || m.Module != nil) {
			k.space = k.space.Map(m)
		}
	}
	if has, ok := space.Find(addr); ok && has == m {
		return space
	}
	return space.Map(m)
}

// named gives m what there is to name its code.
func (k *perfKernel) named(m module.Mapping) module.Mapping {
	if !k.searched {
		k.searched = true
		if err := k.findSymbols(); err != nil {
			k.files.in.warnf("kernel frames have no names: %w", err)
		}
	}
	switch {
	case m.Name == kernelName && k.image != nil && m.Start-k.text.Start < k.text.Len:
		m.Module, m.Offset = k.image, k.offset+m.Start-k.anchorAddr()
	case k.symbols == nil:
	case m.Name == kernelName && (k.shift == 0 || m.Start-k.text.Start < k.text.Len):
		m.Resolver = kernelSymbols{k.symbols, k.shift, ""}
	case k.shift == 0: // each boot puts the modules elsewhere
		name, _, _ := strings.Cut(strings.Trim(path.Base(m.Name), "[]"), ".ko")
		m.Resolver = kernelSymbols{k.symbols, 0, strings.ReplaceAll(name, "-", "_")}
	}
	return m
}

func (k *perfKernel) anchorAddr() uint64 { return cmp.Or(k.text.Offset, k.text.Start) }

// findSymbols looks for a vmlinux and a kallsyms of the recording's kernel.
func (k *perfKernel) findSymbols() error {
	id := k.files.listedID(kernelName)
	if given := k.files.in.opts.Kallsyms; given != "" {
		return k.useGiven(given, id)
	}
	if k.text == nil {
		return errKernelHidden
	}
	if id != "" {
		_ = k.useImage(objfile.Ref{BuildID: id, Root: k.files.in.opts.Root, Fallbacks: k.imagePlaces(id)}, true) // there seldom is one
	}
	err := errors.New("the recording is not known to be of the running kernel: give its kallsyms or vmlinux")
	// The cache is much quicker to read than /proc, but may be of an earlier boot.
	for _, path := range k.files.cached(id, "kallsyms") {
		if cacheErr := k.useKallsyms(path, true); errors.Is(cacheErr, textsyms.ErrHidden) {
			err = cacheErr
		}
	}
	if (k.symbols == nil || k.shift != 0) && k.files.runningKernel() {
		err = k.useKallsyms(hostKallsyms, id != "")
	}
	if k.symbols != nil || k.image != nil {
		return nil
	}
	return err
}

func (k *perfKernel) useGiven(path, id string) error {
	if !bytes.Equal(readPrefix(path, int64(len(elf.ELFMAG))), []byte(elf.ELFMAG)) {
		return k.useKallsyms(path, false)
	}
	if k.text == nil {
		return errKernelHidden
	}
	return k.useImage(objfile.Ref{Path: path, BuildID: id}, id != "")
}

// imagePlaces lists where distributions put a vmlinux.
func (k *perfKernel) imagePlaces(id string) []string {
	places := k.files.cached(id, "elf")
	if release := k.files.header.Release; release != "" && !strings.ContainsAny(release, `/\`) {
		modules := filepath.Join("lib/modules", release)
		for _, dir := range append([]string{"/"}, bridge.StoreOf(k.files.in.store).DebugDirs()...) {
			for _, name := range []string{"boot/vmlinux-" + release, modules + "/vmlinux", modules + "/build/vmlinux"} {
				places = append(places, filepath.Join(k.files.in.opts.Root, dir, name))
			}
		}
	}
	return places
}

// useImage takes a vmlinux. certain says that a build ID vouches for it.
func (k *perfKernel) useImage(ref objfile.Ref, certain bool) error {
	image := k.files.in.module(ref)
	return bridge.HandleOf(image).Use(func(o *objfile.OpenModule) error {
		text := o.Main.Find(".text")
		if text == nil {
			return fmt.Errorf("%s: not a vmlinux", o.Main.Path)
		}
		// arm64 has _text before _stext, on its boot header.
		anchor := text
		if head := o.Main.Find(".head.text"); head != nil && k.anchor == "_text" && o.Main.Arch == machine.ARM64 {
			anchor = head
		}
		if !certain && !k.fitsImage(o, anchor.Addr, text.Addr+text.Size) {
			return fmt.Errorf("%s is of another kernel: its code has another size than the recording's", o.Main.Path)
		}
		for _, p := range o.Main.Segments {
			if p.Type == elf.PT_LOAD && text.Addr-p.Vaddr < p.Memsz {
				k.image, k.offset = image, p.Off+anchor.Addr-p.Vaddr
				return nil
			}
		}
		return fmt.Errorf("%s: not a vmlinux", o.Main.Path)
	})
}

func (k *perfKernel) fitsImage(o *objfile.OpenModule, anchor, textEnd uint64) bool {
	sizes := []uint64{textEnd - anchor}
	if table, err := symtab.Of(o); err == nil {
		for _, name := range []string{"_etext", "_edata"} {
			if s, ok := table.Find(name); ok {
				sizes = append(sizes, s.Start-anchor)
			}
		}
	}
	return k.hasSize(sizes...) || k.mayHold(sizes[0])
}

// useKallsyms takes a list of symbols. certain says that a build ID vouches for it.
func (k *perfKernel) useKallsyms(path string, certain bool) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	symbols, err := textsyms.ReadKallsyms(f)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var shift uint64
	if anchor, ok := symbols.Find(k.anchor); ok && k.text != nil {
		shift = k.anchorAddr() - anchor
		if !certain && !k.fitsKallsyms(symbols, anchor) {
			return fmt.Errorf("%s is of another kernel: its code has another size or place than the recording's", path)
		}
	}
	k.symbols, k.shift = symbols, shift
	return nil
}

// fitsKallsyms takes symbols of another boot only on the evidence of an exact size.
func (k *perfKernel) fitsKallsyms(symbols *textsyms.Kallsyms, anchor uint64) bool {
	etext, hasEnd := symbols.Find("_etext")
	edata, _ := symbols.Find("_edata")
	return k.hasSize(etext-anchor, edata-anchor) || anchor == k.anchorAddr() && (!hasEnd || k.mayHold(etext-anchor))
}

// hasSize reports whether the kernel's mapping is of one of the sizes. perf ends
// it at _etext or at _edata.
func (k *perfKernel) hasSize(sizes ...uint64) bool {
	return slices.Contains(sizes, k.text.Start+k.text.Len-k.anchorAddr())
}

// mayHold reports whether the kernel's mapping has no telling size, as in an old
// perf's recording, but has room for that much code.
func (k *perfKernel) mayHold(size uint64) bool {
	return k.text.Len >= size && (k.text.Len%pageSize == 0 || k.text.Start+k.text.Len == math.MaxUint64)
}

// kernelSymbols names the code of the kernel or of one module.
type kernelSymbols struct {
	list   *textsyms.Kallsyms
	shift  uint64
	module string // whose symbols alone will do, if not empty
}

func (k kernelSymbols) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	if s, ok := k.list.Lookup(addr - k.shift); ok && (k.module == "" || s.Module == k.module) {
		dst = append(dst, s.Location(addr-k.shift))
	}
	return dst, nil
}

// oneSymbol names a mapping that is one function.
type oneSymbol struct{ symbol *textsyms.Symbol }

func (s oneSymbol) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	return append(dst, s.symbol.Location(addr)), nil
}
