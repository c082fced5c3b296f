package perf

import (
	"cmp"
	"path"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

// kernelName is perf's label for the kernel's own code, as against its modules'.
const kernelName = "[kernel.kallsyms]"

// A kernel is the kernel's part of every address space of a recording.
type kernel struct {
	in        *source.Input
	files     *files
	space     *module.Space
	isRunning bool // the records come straight from it

	// The kernel is loaded at a random address (KASLR). The record of its code
	// shows where, by giving the address of one symbol, which we call the anchor.
	text   *perfdata.Mmap // nil if perf was not allowed to see that address
	anchor string

	// findSymbols sets these, at the first kernel frame.
	searched      bool
	vmlinux       *module.Module
	anchorOffset  uint64 // the anchor's file offset in vmlinux
	kallsyms      *textsyms.Kallsyms
	kallsymsShift uint64 // what to add to its addresses; not zero if it is of another boot
}

// mmap applies the record of the kernel's code, or of a module's.
func (k *kernel) mmap(r *perfdata.Mmap) {
	m := module.Mapping{Start: r.Start, End: source.RangeEnd(r.Start, r.Len), Name: r.Path}
	if anchor, isText := strings.CutPrefix(r.Path, kernelName); isText {
		if r.Start == 0 {
			return // kptr_restrict has hidden the address
		}
		m.Name = kernelName
		k.text = r
		k.anchor = cmp.Or(anchor, "_text")
		k.files.addListedID(kernelName, r.BuildID)
	}
	k.space = k.space.Map(m)
}

// anchorAddr returns where the anchor was. perf puts that in the record's offset.
func (k *kernel) anchorAddr() uint64 { return cmp.Or(k.text.Offset, k.text.Start) }

// inText reports whether addr is in the recorded mapping of the kernel's code.
func (k *kernel) inText(addr uint64) bool { return addr-k.text.Start < k.text.Len }

// ksymbol applies the record of a function that the kernel generated or freed.
func (k *kernel) ksymbol(r *perfdata.Ksymbol) {
	start, end := r.Start, source.RangeEnd(r.Start, r.Len)
	if r.Removed {
		k.space = k.space.Unmap(start, end)
		return
	}
	name := oneSymbol{&textsyms.Symbol{Start: start, End: end, Name: r.Name}}
	k.space = k.space.Map(module.Mapping{Start: start, End: end, Name: "[kernel.generated]", Resolver: name})
}

// withMappingOf returns a process's space with the kernel's mapping of addr.
// Processes get only the mappings that their samples hit, so that a change to the
// kernel costs the same however many there are.
func (k *kernel) withMappingOf(space *module.Space, addr uint64) *module.Space {
	m, recorded := k.space.Find(addr)
	if !recorded {
		if addr < kernelStart {
			return space
		}
		// No record tells of start-up code, nor of anything under kptr_restrict.
		m = module.Mapping{Start: addr, End: source.RangeEnd(addr, 1), Name: kernelName}
	}
	if !hasNames(&m) {
		k.addNames(&m)
		if recorded && hasNames(&m) {
			k.space = k.space.Map(m)
		}
	}
	if present, ok := space.Find(addr); ok && present == m {
		return space
	}
	return space.Map(m)
}

func hasNames(m *module.Mapping) bool { return m.Resolver != nil || m.Module != nil }

// addNames gives m what there is to name its code.
func (k *kernel) addNames(m *module.Mapping) {
	if !k.searched {
		k.searched = true
		if err := k.findSymbols(); err != nil {
			k.in.Warnf("kernel frames have no names: %w", err)
		}
	}
	isKernel := m.Name == kernelName
	if isKernel && k.vmlinux != nil && k.inText(m.Start) {
		m.Module = k.vmlinux
		m.Offset = k.anchorOffset + (m.Start - k.anchorAddr())
		return
	}
	if k.kallsyms == nil {
		return
	}
	// The kernel's own code moves as a whole, but each boot puts the modules elsewhere.
	sameBoot := k.kallsymsShift == 0
	switch {
	case isKernel && (sameBoot || k.inText(m.Start)):
		m.Resolver = kallsymsResolver{list: k.kallsyms, shift: k.kallsymsShift}
	case sameBoot:
		m.Resolver = kallsymsResolver{list: k.kallsyms, module: kernelModuleName(m.Name)}
	}
}

// kernelModuleName returns what kallsyms calls the module that perf recorded as
// "/lib/modules/.../snd-pcm.ko.xz" or as "[snd_pcm]".
func kernelModuleName(recorded string) string {
	name := strings.Trim(path.Base(recorded), "[]")
	name, _, _ = strings.Cut(name, ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// A kallsymsResolver names the code of the kernel or of one of its modules.
type kallsymsResolver struct {
	list   *textsyms.Kallsyms
	shift  uint64
	module string // if set, only this module's symbols will do
}

func (k kallsymsResolver) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	addr -= k.shift
	s, ok := k.list.Lookup(addr)
	if ok && (k.module == "" || s.Module == k.module) {
		dst = append(dst, s.Location(addr))
	}
	return dst, nil
}

// oneSymbol names a mapping that is one function.
type oneSymbol struct{ symbol *textsyms.Symbol }

func (s oneSymbol) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	return append(dst, s.symbol.Location(addr)), nil
}
