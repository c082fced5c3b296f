package pclntab

import (
	"bytes"
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

// The table of Go 1.16 and 1.17 has addresses where later ones have offsets: of each
// function's code, and of its data. So it needs no module data, but in a
// position-independent file it needs relocating.

const (
	headerParts116 = 24 // the header has no textStart
	headerSize116  = 64
	entrySize116   = 16 // code address, record offset
)

// bind116 is bind for such a table.
func (t *Table) bind116(f *objfile.ELF, addr uint64) bool {
	t.file = f
	t.relocateFuncs(f, addr+t.funcsOffset)
	for i := 0; i < t.count && !t.hasFlags; i++ {
		r, ok := t.record(i)
		t.hasFlags = ok && r.Flags != 0
	}
	tried := 0
	for at := range pointersTo(f, addr) {
		m, ok := readModuleData(f, at)
		if ok && m[wordNames] == addr+t.namesOffset && m[wordMinPC] == t.entry(0) {
			return true
		}
		tried++
		if tried == maxCandidates {
			break
		}
	}
	return false
}

// relocateFuncs gives t a relocated copy of its functions, which are at addr, if the
// linker has not left the addresses in place.
func (t *Table) relocateFuncs(f *objfile.ELF, addr uint64) {
	copied := false
	for at, value := range relocations(f) {
		offset := at - addr
		if offset > uint64(len(t.funcs))-8 || le.Uint64(t.funcs[offset:]) == value {
			continue
		}
		if !copied {
			t.funcs = bytes.Clone(t.funcs)
			copied = true
		}
		le.PutUint64(t.funcs[offset:], value)
	}
}

// recordOffset116 returns where the record of function i would start in Go 1.18. The
// two differ only in the first field, which here has four bytes more.
func (t *Table) recordOffset116(i int) uint64 {
	return uint64(le.Uint32(t.funcs[i*entrySize116+8:])) + 4
}

// funcData116 is funcData for items that are aligned pointers.
func (r *Record) funcData116(i uint8) []byte {
	funcs := r.table.funcs
	afterPCData := uint64(len(funcs)-len(r.offsets)) + 4*uint64(r.field(fieldNumPCData))
	at := (afterPCData+7)&^7 + 8*uint64(i)
	if at+8 > uint64(len(funcs)) {
		return nil
	}
	addr := le.Uint64(funcs[at:])
	if addr == 0 {
		return nil
	}
	return r.table.file.At(addr)
}

// inferFlags adds the flags that came later: TopFrame in Go 1.17, and Asm in 1.18.
func (r *Record) inferFlags() {
	if file, _ := r.position(r.Start); !strings.HasSuffix(file, ".s") {
		return
	}
	r.Flags |= Asm
	switch string(r.Name()) {
	case "runtime.goexit", "runtime.rt0_go":
		r.Flags |= TopFrame
	}
}

// IsGo116 reports whether the table is from Go 1.16, in which no function has SPWrite.
func (t *Table) IsGo116() bool { return t.magic == magic116 && !t.hasFlags }
