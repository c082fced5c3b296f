package perf

import (
	"debug/elf"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/tables/textsyms"
)

// The kernel's names come from a vmlinux, which is its ELF file, or from a kallsyms,
// which is a list of symbols. Either must be of the recording's kernel. Where no
// build ID vouches for that, the size of its code must agree with the recorded mapping.

// hostKallsyms is a variable so that tests can change it.
var hostKallsyms = "/proc/kallsyms"

var (
	errKernelHidden  = errors.New("kernel.kptr_restrict hid the kernel's address from perf: record as root, or with that set to 0")
	errAnotherKernel = errors.New("the recording is not known to be of the running kernel: give its kallsyms or vmlinux")
)

// findSymbols looks for a vmlinux and a kallsyms. It fails if it finds neither.
func (k *kernel) findSymbols() error {
	id := k.files.onlyListedID(kernelName)
	if given := k.in.Options.Kallsyms; given != "" {
		return k.useGiven(given, id)
	}
	if k.isRunning {
		return k.useKallsyms(hostKallsyms, true)
	}
	hasOwnCopy := k.useKcoreDirectory()
	if k.text == nil && !hasOwnCopy {
		return errKernelHidden
	}
	if id != "" && k.text != nil {
		ref := objfile.Ref{BuildID: id, Root: k.in.Options.Root, Fallbacks: k.vmlinuxPaths(id)}
		_ = k.useVmlinux(ref) // there seldom is one
	}
	if hasOwnCopy {
		return nil
	}

	// perf's cache is much quicker to read than /proc, but may be of an earlier boot.
	failure := errAnotherKernel
	for _, path := range k.files.cachePaths(id, "kallsyms") {
		if err := k.useKallsyms(path, true); errors.Is(err, textsyms.ErrHidden) {
			failure = err
		}
	}
	hasKallsymsOfBoot := k.kallsyms != nil && k.kallsymsShift == 0
	if !hasKallsymsOfBoot && k.files.isOfRunningKernel() {
		failure = k.useKallsyms(hostKallsyms, id != "")
	}
	if k.kallsyms != nil || k.vmlinux != nil {
		return nil
	}
	return failure
}

// useKcoreDirectory takes the copy of /proc/kallsyms that "perf record --kcore" puts
// in the recording's directory, and reports whether there is a usable one.
func (k *kernel) useKcoreDirectory() bool {
	if k.in.Folder == "" {
		return false
	}
	f, err := k.in.OpenPart("kcore_dir/kallsyms")
	if err != nil {
		return false
	}
	_ = f.Close() // it has shown where the regular file is
	if err := k.useKallsyms(f.Name(), true); err != nil {
		k.in.Warn(err)
		return false
	}
	return true
}

// useGiven takes Options.Kallsyms, which may be a file of either kind.
func (k *kernel) useGiven(path, id string) error {
	isELF := string(readPrefix(path, int64(len(elf.ELFMAG)))) == elf.ELFMAG
	if !isELF {
		return k.useKallsyms(path, false)
	}
	if k.text == nil {
		return errKernelHidden
	}
	return k.useVmlinux(objfile.Ref{Path: path, BuildID: id})
}

// vmlinuxPaths lists where perf and the distributions put a vmlinux.
func (k *kernel) vmlinuxPaths(id string) []string {
	paths := k.files.cachePaths(id, "elf")
	release := k.files.header.Release
	if release == "" || strings.ContainsAny(release, `/\`) {
		return paths // it comes from the recording, and must not lead elsewhere
	}
	names := []string{
		"boot/vmlinux-" + release,
		"lib/modules/" + release + "/vmlinux",
		"lib/modules/" + release + "/build/vmlinux",
	}
	root := k.in.Options.Root
	if k.in.Options.Confine {
		root = "" // then every path is taken to be under the root
	}
	for _, dir := range append([]string{"/"}, bridge.StoreOf(k.in.Store).DebugDirs()...) {
		for _, name := range names {
			paths = append(paths, filepath.Join(root, dir, name))
		}
	}
	return paths
}

// useVmlinux takes the file that ref finds, if it is the recording's kernel.
func (k *kernel) useVmlinux(ref objfile.Ref) error {
	vmlinux := k.in.Module(ref)
	return bridge.HandleOf(vmlinux).Use(func(o *objfile.OpenModule) error {
		text := o.Main.Find(".text")
		if text == nil {
			return fmt.Errorf("%s: not a vmlinux", o.Main.Path)
		}
		anchor := text.Addr
		if section := o.Main.Find(anchorSection(o.Main.Arch, k.anchor)); section != nil {
			anchor = section.Addr
		}
		if ref.BuildID == "" && !k.vmlinuxFits(o, anchor, text.Addr+text.Size) {
			return fmt.Errorf("%s is of another kernel: its code has another size than the recording's", o.Main.Path)
		}
		for _, p := range o.Main.Segments {
			if p.Type == elf.PT_LOAD && text.Addr-p.Vaddr < p.Memsz {
				k.vmlinux = vmlinux
				k.anchorOffset = p.Off + (anchor - p.Vaddr)
				return nil
			}
		}
		return fmt.Errorf("%s: not a vmlinux", o.Main.Path)
	})
}

// vmlinuxFits takes two addresses in the file: the anchor's, and the end of .text.
func (k *kernel) vmlinuxFits(o *objfile.OpenModule, anchor, textEnd uint64) bool {
	textSize := textEnd - anchor
	sizes := []uint64{textSize}
	if table, err := symtab.Of(o); err == nil {
		for _, name := range []string{"_etext", "_edata"} {
			if s, ok := table.Find(name); ok {
				sizes = append(sizes, s.Start-anchor)
			}
		}
	}
	return k.hasSize(sizes...) || k.hasRoomFor(textSize)
}

// useKallsyms takes a list of symbols, if it is of the recording's kernel. If
// matchedByID is set, a build ID has already shown that it is.
func (k *kernel) useKallsyms(path string, matchedByID bool) error {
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
		if !matchedByID && !k.kallsymsFits(symbols, anchor) {
			return fmt.Errorf("%s is of another kernel: its code has another size or place than the recording's", path)
		}
		shift = k.anchorAddr() - anchor
	}
	k.kallsyms, k.kallsymsShift = symbols, shift
	return nil
}

// kallsymsFits takes symbols of another boot only on the evidence of an exact size.
// For those whose anchor is at the recorded address, less will do.
func (k *kernel) kallsymsFits(symbols *textsyms.Kallsyms, anchor uint64) bool {
	etext, hasEtext := symbols.Find("_etext")
	edata, _ := symbols.Find("_edata")
	if k.hasSize(etext-anchor, edata-anchor) {
		return true
	}
	sameBoot := anchor == k.anchorAddr()
	return sameBoot && (!hasEtext || k.hasRoomFor(etext-anchor))
}

// hasSize reports whether the kernel's mapping, from the anchor on, is of one of
// the sizes. perf ends it at _etext or at _edata.
func (k *kernel) hasSize(sizes ...uint64) bool {
	return slices.Contains(sizes, k.text.Start+k.text.Len-k.anchorAddr())
}

// hasRoomFor reports whether the kernel's mapping has no exact size, as in an old
// perf's recording, but could hold that much code.
func (k *kernel) hasRoomFor(size uint64) bool {
	isRounded := k.text.Len%source.PageSize == 0
	isEndless := k.text.Start+k.text.Len == math.MaxUint64
	return (isRounded || isEndless) && k.text.Len >= size
}
