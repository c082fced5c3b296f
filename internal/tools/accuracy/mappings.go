package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/internal/testing/truth/record"
)

const pageSize = 4096

// addMappings gives r the code of each file in which the program ran. mapsPath is a
// copy of qemu's /proc/self/maps. The files are copied into dir, so that a recording
// outlives an upgrade of the program.
func addMappings(r *record.Recording, mapsPath, dir string) error {
	text, err := os.ReadFile(mapsPath)
	if err != nil {
		return err
	}
	pages := map[uint64]bool{}
	for _, s := range r.Samples {
		for _, pc := range s.Truth {
			pages[uint64(pc)&^(pageSize-1)] = true
		}
	}
	var path string // of the file that is being passed
	var base uint64 // where its first page is
	added := false
	for row, err := range procmaps.Rows(bytes.NewReader(text)) {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(row.Path, "/") {
			continue
		}
		if row.Path != path {
			path, base, added = row.Path, row.Start-row.Offset, false
		}
		if added || !holdsAny(row.Start, row.End, pages) {
			continue
		}
		mappings, err := keepFile(path, base, dir)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		r.Mappings = append(r.Mappings, mappings...)
		added = true
	}
	return nil
}

func holdsAny(start, end uint64, pages map[uint64]bool) bool {
	for page := range pages {
		if start <= page && page < end {
			return true
		}
	}
	return false
}

// keepFile copies an ELF file that is loaded at base into dir, and returns the mappings
// of its code. They come from its segments, because qemu maps no guest code as executable.
func keepFile(path string, base uint64, dir string) ([]record.Mapping, error) {
	image, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, err
	}
	kept := filepath.Join("files", digest(image), filepath.Base(path))
	if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(kept)), 0o755); err != nil {
		return nil, err
	}
	var mappings []record.Mapping
	var bias uint64
	isFirst := true
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if isFirst {
			bias, isFirst = base-(segment.Vaddr-segment.Off), false
		}
		if segment.Flags&elf.PF_X != 0 {
			start := bias + segment.Vaddr
			mappings = append(mappings, record.Mapping{
				Start:  record.Word(start &^ (pageSize - 1)),
				End:    record.Word((start + segment.Filesz + pageSize - 1) &^ (pageSize - 1)),
				Offset: record.Word(segment.Off &^ (pageSize - 1)),
				Perms:  "r-xp",
				Path:   kept,
			})
		}
	}
	return mappings, os.WriteFile(filepath.Join(dir, kept), image, 0o644)
}
