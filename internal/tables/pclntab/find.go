package pclntab

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"iter"

	"example.com/unspool/internal/elf/objfile"
)

// maxCandidates bounds the places tried as the header, and as its module data.
const maxCandidates = 64

// buildInfoMagic begins the record that `go version` reads.
const buildInfoMagic = "\xff Go buildinf:"

var lazyTable = objfile.NewLazy(func(o *objfile.OpenModule) (*Table, error) { return find(o.Main) })

// Of returns o's table, or nil if it has no code from Go 1.16 or later.
func Of(o *objfile.OpenModule) (*Table, error) { return lazyTable.Get(o) }

// find returns f's table, or nil if it has none that can be read.
func find(f *objfile.ELF) (*Table, error) {
	for _, name := range [...]string{".gopclntab", ".data.rel.ro.gopclntab"} {
		if s := f.Find(name); s != nil {
			t, err := fromSection(f, s)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", f.Path, err)
			}
			return t, nil
		}
	}
	if !builtByGo(f) {
		return nil, nil
	}
	return search(f), nil
}

func fromSection(f *objfile.ELF, s *objfile.Section) (*Table, error) {
	if s.Type == elf.SHT_NOBITS { // a separate debug file
		return nil, nil
	}
	data := f.At(s.Addr)
	data = data[:min(uint64(len(data)), s.Size)]
	if magic, _ := word32(data, 0); magic == magic12 {
		return nil, nil
	}
	t, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("damaged Go table: %w", err)
	}
	// Without the module data the table still gives names and depths, provided that
	// it says where the code starts.
	hasModuleData := t.bind(f, s.Addr)
	if !hasModuleData && t.text == 0 && t.magic != magic116 {
		return nil, errors.New("the Go module data, which says where the code starts, is missing")
	}
	return t, nil
}

// builtByGo reports whether f has Go code, which spares other files the search.
// The names of the sections tell. Only a file that has none must be scanned.
func builtByGo(f *objfile.ELF) bool {
	if f.Find(".text") != nil {
		return f.Find(".go.buildinfo") != nil || f.Find(".noptrdata") != nil
	}
	for range occurrences(f, elf.PF_W, []byte(buildInfoMagic)) {
		return true
	}
	return false
}

// search finds a table that has no section of its own: an external linker merges
// it into .data.rel.ro. A program may hold other Go programs as data, so a header
// counts only if the module data points to it.
func search(f *objfile.ELF) *Table {
	tried := 0
	for _, magic := range [...]uint32{magic120, magic118, magic116} {
		pattern := append(le.AppendUint32(nil, magic), 0, 0) // with the two bytes of padding
		for addr := range occurrences(f, elf.PF_R, pattern) {
			t, err := parse(f.At(addr))
			if err != nil {
				continue
			}
			if t.bind(f, addr) {
				return t
			}
			tried++
			if tried == maxCandidates {
				return nil
			}
		}
	}
	return nil
}

// occurrences yields the addresses of pattern in the segments that have flag.
func occurrences(f *objfile.ELF, flag elf.ProgFlag, pattern []byte) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		// The file has been scanned up to this offset. Overlapping segments must not
		// multiply the work.
		var done uint64
		for _, seg := range f.Segments {
			if seg.Type != elf.PT_LOAD || seg.Flags&flag == 0 || seg.Off < done {
				continue
			}
			data := f.At(seg.Vaddr)
			data = data[:min(uint64(len(data)), seg.Filesz)]
			done = seg.Off + uint64(len(data))
			for at := 0; ; at++ {
				n := bytes.Index(data[at:], pattern)
				if n < 0 {
					break
				}
				at += n
				if !yield(seg.Vaddr + uint64(at)) {
					return
				}
			}
		}
	}
}
