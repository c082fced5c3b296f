package pclntab

import (
	"debug/elf"
	"iter"

	"example.com/unspool/internal/elf/objfile"
)

// Word numbers in the runtime's moduledata.
const (
	wordHeader      = 0  // pcHeader
	wordNames       = 1  // funcnametab
	wordFindFuncTab = 19 // findfunctab
	wordMinPC       = 20 // minpc
	wordText        = 22 // text
	wordFuncData118 = 38 // gofunc in Go 1.18 and 1.19
	wordFuncData120 = 40 // gofunc from Go 1.20; see moduleData.funcData

	moduleWords = 48 // how many are read
)

// relaSize is the size of a relocation with an addend: r_offset, r_info and r_addend.
const relaSize = 24

type moduleData [moduleWords]uint64

// bind completes t, whose header is at addr, from the module data that points to
// it. It reports whether there is any.
func (t *Table) bind(f *objfile.ELF, addr uint64) bool {
	t.path = f.Path
	if t.magic == magic116 {
		return t.bind116(f, addr)
	}
	tried := 0
	for at := range pointersTo(f, addr) {
		m, ok := readModuleData(f, at)
		if ok && m.describes(t, addr) {
			t.text = m[wordText]
			t.funcData = f.At(m.funcData(t.magic, addr+t.funcsOffset))
			return true
		}
		tried++
		if tried == maxCandidates {
			break
		}
	}
	return false
}

// describes reports whether m is the module data of t, whose header is at addr.
// Any word may happen to hold addr, so two more fields must agree with the table.
func (m *moduleData) describes(t *Table, addr uint64) bool {
	firstFunc := m[wordText] + uint64(le.Uint32(t.funcs))
	return m[wordHeader] == addr && m[wordNames] == addr+t.namesOffset && m[wordMinPC] == firstFunc
}

// funcData returns the address that functions' data offsets count from.
func (m *moduleData) funcData(magic uint32, funcs uint64) uint64 {
	if magic == magic118 {
		return m[wordFuncData118]
	}
	// Fields get added to the module data with no change of magic. From Go 1.26
	// this one can be told by its value: it lies between the functions and the
	// runtime's search table.
	for _, addr := range m[wordFuncData120:] {
		if funcs < addr && addr <= m[wordFindFuncTab] {
			return addr
		}
	}
	return m[wordFuncData120]
}

// pointersTo yields the writable words that may hold addr once f is loaded.
func pointersTo(f *objfile.ELF, addr uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		// From Go 1.26 the module data has a section of its own.
		section := f.Find(".go.module")
		if section != nil && !yield(section.Addr) {
			return
		}
		for at, value := range relocations(f) {
			if value == addr && !yield(at) {
				return
			}
		}
		occurrences(f, elf.PF_W, le.AppendUint64(nil, addr))(yield)
	}
}

// readModuleData reads the module data at addr as it is after loading at address 0.
func readModuleData(f *objfile.ELF, addr uint64) (m moduleData, ok bool) {
	data := f.At(addr)
	if len(data) < 8*len(m) {
		return m, false
	}
	for i := range m {
		m[i] = le.Uint64(data[8*i:])
	}
	// Some linkers leave zero in a word that is relocated.
	for at, value := range relocations(f) {
		if i := (at - addr) / 8; i < moduleWords {
			m[i] = value
		}
	}
	return m, true
}

// relocations yields the address and addend of each dynamic relocation that has
// no symbol. The packed form, DT_RELR, keeps its addends in place.
func relocations(f *objfile.ELF) iter.Seq2[uint64, uint64] {
	return func(yield func(uint64, uint64) bool) {
		addr, ok := f.Dynamic(elf.DT_RELA) //nolint:misspell // the name in the gABI
		if !ok {
			return
		}
		size, _ := f.Dynamic(elf.DT_RELASZ)
		data := f.At(addr)
		data = data[:min(uint64(len(data)), size)]
		for ; len(data) >= relaSize; data = data[relaSize:] {
			at, info, addend := le.Uint64(data), le.Uint64(data[8:]), le.Uint64(data[16:])
			if elf.R_SYM64(info) == 0 && !yield(at, addend) {
				return
			}
		}
	}
}
