package tailcall

import (
	"cmp"
	"debug/elf"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/elfdwarf"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/tables/dwarf"
	"example.com/unspool/module"
)

// A place is an ELF address of a module.
type place struct {
	module *module.Module
	addr   uint64
}

// A loaded is a place in one process.
type loaded struct {
	place
	bias uint64
}

// process returns the process address of an ELF address of the same module.
func (l loaded) process(addr uint64) uint64 { return addr + l.bias }

func locate(space *module.Space, addr uint64) (loaded, bool) {
	m, _ := space.Find(addr)
	if m.Module == nil {
		return loaded{}, false
	}
	elfAddr, err := m.Module.Addr(addr - m.Start + m.Offset)
	return loaded{place: place{m.Module, elfAddr}, bias: addr - elfAddr}, err == nil
}

// loadedIn places a definition of m's module in the process, if m is where it lies.
func loadedIn(m module.Mapping, d definition) (loaded, bool) {
	skip := d.offset - m.Offset
	return loaded{place: place{m.Module, d.Addr}, bias: m.Start + skip - d.Addr}, skip < m.End-m.Start
}

// A target is what a call or a jump goes to: an ELF address of its own module, or a
// name that is yet to be bound, or neither.
type target struct {
	addr uint64
	name string
}

func (t target) isUnknown() bool { return t == target{} }

// A function is the tail calls that one function can make.
type function struct {
	jumps       []jump
	isDescribed bool // DWARF has it
	isComplete  bool // it makes no others
}

type jump struct {
	pc     uint64 // an ELF address
	exact  bool
	target target
}

// use calls fn if the module can be opened. Whoever names its frames reports why not.
func use(m *module.Module, fn func(*objfile.OpenModule)) {
	_ = bridge.HandleOf(m).ForNames().Use(func(o *objfile.OpenModule) error {
		fn(o)
		return nil
	})
}

// callSites returns nil if DWARF does not describe the function that holds addr.
func callSites(o *objfile.OpenModule, addr uint64) *dwarf.CallSites {
	info, _ := elfdwarf.Of(o)
	if info.Table == nil || info.Shifted != nil {
		return nil
	}
	return info.Table.CallSites(addr)
}

func symbolAt(o *objfile.OpenModule, addr uint64) (symtab.Symbol, bool) {
	table, err := symtab.Of(o)
	if err != nil {
		return symtab.Symbol{}, false
	}
	return table.Lookup(addr)
}

// entryOf returns the ELF address at which the function that holds p is entered.
func entryOf(p place) (entry uint64, ok bool) {
	use(p.module, func(o *objfile.OpenModule) {
		if sites := callSites(o, p.addr); sites != nil {
			entry, ok = sites.Entry, true
		} else if sym, found := symbolAt(o, p.addr); found {
			entry, ok = sym.Start, true
		} else {
			entry, ok = p.addr, true // No jump names it, but one into its module may lead there.
		}
	})
	return entry, ok
}

// calledAt returns the target of the call whose last byte is at p.
func (f *Finder) calledAt(p loaded) target {
	return f.calls.get(p.place, func() (t target) {
		returnAddr := p.addr + 1
		use(p.module, func(o *objfile.OpenModule) {
			// This needs no call site, which a caller that was not optimized lacks.
			t = decodeBefore(o, returnAddr, isCall)
			if !t.isUnknown() {
				return
			}
			calls := callSites(o, p.addr)
			if calls == nil {
				return
			}
			i, found := slices.BinarySearchFunc(calls.Sites, returnAddr, func(s dwarf.CallSite, pc uint64) int { return cmp.Compare(s.PC, pc) })
			if found && !calls.Sites[i].AtCall {
				t = declaredTarget(&calls.Sites[i])
			}
		})
		return t
	})
}

// functionAt returns the function that is entered at p.
func (f *Finder) functionAt(p place) *function {
	return f.functions.get(p, func() *function {
		fn := &function{}
		use(p.module, func(o *objfile.OpenModule) {
			calls := callSites(o, p.addr)
			if calls == nil {
				return
			}
			fn.isDescribed, fn.isComplete = true, calls.HasAllTailCalls
			for i := range calls.Sites {
				if site := &calls.Sites[i]; site.IsTail {
					fn.jumps = append(fn.jumps, jump{pc: site.PC, exact: site.AtCall, target: jumpTarget(o, site)})
				}
			}
		})
		return fn
	})
}

// jumpTarget believes the instruction before DWARF, which names what the source calls.
// The compiler may have called a copy of that, and the linker may have folded it into
// another function or wrapped it.
func jumpTarget(o *objfile.OpenModule, site *dwarf.CallSite) (t target) {
	if site.AtCall {
		t, _ = decodeAt(o, site.PC, isJump)
	} else if site.Callee != "" {
		t = decodeBefore(o, site.PC, isJump)
	}
	return cmp.Or(t, declaredTarget(site))
}

func declaredTarget(site *dwarf.CallSite) target {
	if site.Target != 0 {
		return target{addr: site.Target}
	}
	return target{name: site.Callee}
}

// targetAt returns the target that an address is, if a function or a PLT stub starts there.
func targetAt(o *objfile.OpenModule, addr uint64) target {
	sym, found := symbolAt(o, addr)
	switch {
	case !found || sym.Start != addr:
		return target{}
	case sym.Stub:
		return target{name: strings.Clone(strings.TrimSuffix(sym.Name, "@plt"))}
	}
	return target{addr: addr}
}

// A binding is a name that is looked up in one module.
type binding struct {
	module *module.Module
	name   string
}

type definition struct {
	symtab.Definition
	offset uint64 // in the file
}

func (f *Finder) definedIn(m *module.Module, name string) []definition {
	return f.definitions.get(binding{m, name}, func() (found []definition) {
		use(m, func(o *objfile.OpenModule) {
			table, err := symtab.Of(o)
			if err != nil {
				return
			}
			for _, d := range table.Definitions(name) {
				for _, p := range o.Layout().Segments {
					if p.Type == elf.PT_LOAD && d.Addr-p.Vaddr < p.Filesz {
						found = append(found, definition{Definition: d, offset: d.Addr - p.Vaddr + p.Off})
					}
				}
			}
		})
		return found
	})
}
