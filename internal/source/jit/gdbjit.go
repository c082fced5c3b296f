package jit

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// GDB's JIT interface is a list that a runtime keeps in its own memory, with the
// newest entry first. GDB's manual defines it, under "JIT Compilation Interface":
//
//	struct jit_descriptor {                  struct jit_code_entry {
//		uint32_t version, action_flag;           struct jit_code_entry *next_entry, *prev_entry;
//		struct jit_code_entry *relevant_entry;   const char *symfile_addr;
//		struct jit_code_entry *first_entry;      uint64_t symfile_size;
//	} __jit_debug_descriptor;                };
//
// Each symfile describes some code. It is an ELF object, or else in a format that
// only the runtime's plug-in for GDB can read, as Erlang's is.

const (
	descriptorSymbol  = "__jit_debug_descriptor"
	descriptorVersion = 1
	descriptorSize    = 24
	entrySize         = 32
)

// Limits on the lists of one process together.
const (
	maxEntries      = 1 << 18
	maxObjectBytes  = 512 << 20
	maxCodeSections = 1 << 20
)

// registeredCode returns the code that the target has listed for GDB, oldest first.
// Where an object has no name for an address, the perf map is asked.
func registeredCode(in *source.Input, t Target, names *PerfMap) (mappings []module.Mapping) {
	list := listReader{mem: t.Memory, seen: map[uint64]bool{}}
	for _, addr := range findDescriptors(t.Space) {
		if err := list.read(addr); err != nil {
			in.Warnf("the list of generated code at %s (%#x) is incomplete: %w", descriptorSymbol, addr, err)
		}
	}
	warned := false
	for _, file := range slices.Backward(list.symfiles) {
		o, err := newObject(in.Store, file, names)
		if err != nil {
			if !warned {
				in.Warn(err)
			}
			warned = true
			continue
		}
		mappings = o.appendMappings(mappings)
		if len(mappings) > maxCodeSections {
			in.Warnf("the objects at %s have more than the limit of %d sections of code: none is used", descriptorSymbol, maxCodeSections)
			return nil
		}
	}
	return mappings
}

// findDescriptors returns the address of the descriptor of each file that has one.
func findDescriptors(space *module.Space) (addrs []uint64) {
	searched := map[*module.Module]bool{}
	for m := range space.All() {
		if m.Module == nil {
			continue
		}
		if hasDescriptor, done := searched[m.Module]; done && !hasDescriptor {
			continue
		}
		// A file's code may be mapped twice, and only one copy has data beside it.
		addr, found := descriptorIn(m)
		searched[m.Module] = found
		if found && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func descriptorIn(m module.Mapping) (addr uint64, found bool) {
	// A file that cannot be used is reported by the stacks that need it.
	_ = bridge.HandleOf(m.Module).Use(func(o *objfile.OpenModule) error {
		bias, isCode := source.BiasOfCode(o.Main.Segments, m)
		if !isCode || !mentionsDescriptor(o) {
			return nil
		}
		table, err := symtab.Of(o)
		if err != nil {
			return err
		}
		symbol, ok := table.Find(descriptorSymbol)
		addr, found = symbol.Start+bias, ok
		return nil
	})
	return addr, found
}

// mentionsDescriptor searches the file's strings, which is far quicker than
// indexing its symbols by name.
func mentionsDescriptor(o *objfile.OpenModule) bool {
	mentions := func(f *objfile.ELF, section string) bool {
		names, _ := f.Section(section) // damage is reported with the symbols
		return bytes.Contains(names, []byte(descriptorSymbol))
	}
	if mentions(o.Main, ".dynstr") {
		return true
	}
	if o.Main.Stored(".symtab") != nil {
		return mentions(o.Main, ".strtab")
	}
	debugFile, _ := o.Debug() // a refused file is reported with the module
	return debugFile != nil && mentions(debugFile, ".strtab")
}

// A symfile is a copy of the ELF object at addr.
type symfile struct {
	addr uint64
	data []byte
}

// A listReader copies the ELF objects of a process's lists.
type listReader struct {
	mem      machine.Memory
	seen     map[uint64]bool // the entries, as a crash may have left a cycle
	size     uint64          // the bytes of all symfiles
	symfiles []symfile
}

// read follows the list of the descriptor at addr. What was read before an error is kept.
func (l *listReader) read(addr uint64) error {
	descriptor, err := l.structAt(addr, descriptorSize)
	if err != nil || descriptor.U32() != descriptorVersion {
		return nil //nolint:nilerr // A core leaves out a descriptor that was never written to.
	}
	descriptor.Skip(12) // action_flag, relevant_entry
	for next := descriptor.U64(); next != 0 && !l.seen[next]; {
		if len(l.seen) == maxEntries {
			return fmt.Errorf("it has more than the limit of %d entries", maxEntries)
		}
		l.seen[next] = true
		entry, err := l.structAt(next, entrySize)
		if err != nil {
			return err
		}
		next = entry.U64()
		entry.Skip(8) // prev_entry
		symfileAddr := entry.U64()
		symfileSize := entry.U64()
		if err := l.copySymfile(symfileAddr, symfileSize); err != nil {
			return err
		}
	}
	return nil
}

func (l *listReader) structAt(addr uint64, size int) (binread.Reader, error) {
	data := make([]byte, size)
	if _, err := l.mem.ReadMemory(data, addr); err != nil {
		return binread.Reader{}, fmt.Errorf("reading %#x: %w", addr, err)
	}
	return binread.New(data), nil
}

// copySymfile keeps the symfile at addr if that is ELF.
func (l *listReader) copySymfile(addr, size uint64) error {
	magic, err := l.structAt(addr, len(elf.ELFMAG))
	if err != nil || string(magic.Rest()) != elf.ELFMAG {
		return nil //nolint:nilerr // One that lies in a mapped file is not in a core, and the others may be.
	}
	if size > maxObjectBytes-l.size {
		return fmt.Errorf("its objects come to more than the limit of %d MiB", maxObjectBytes>>20)
	}
	l.size += size

	// The size is unchecked, so the copy grows only as bytes arrive.
	const step = 1 << 20
	var data []byte
	for done := uint64(0); done < size; done += step {
		data = append(data, make([]byte, min(size-done, step))...)
		if _, err := l.mem.ReadMemory(data[done:], addr+done); err != nil {
			return fmt.Errorf("reading the object at %#x: %w", addr, err)
		}
	}
	l.symfiles = append(l.symfiles, symfile{addr, data})
	return nil
}
