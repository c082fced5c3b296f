package module

import (
	"fmt"
	"io"
	"io/fs"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source/procmaps"
)

// ReadMaps builds a Space from text in the format of /proc/PID/maps. Paths are
// looked up under root, if that is not empty. A file marked "(deleted)" counts
// as missing, for whatever now has its path is another file.
func (s *Store) ReadMaps(r io.Reader, root string) (*Space, error) {
	type file struct {
		path    string
		deleted bool
	}
	var mappings []Mapping
	modules := map[file]*Module{}
	for row, err := range procmaps.Rows(r) {
		if err != nil {
			return nil, fmt.Errorf("reading maps: %w", err)
		}
		if !row.Executable() {
			continue
		}
		key := file{row.Path, row.Deleted}
		if procmaps.IsFile(row.Path) && modules[key] == nil {
			modules[key] = s.moduleOfRow(row, root)
		}
		mappings = append(mappings, s.withEmbeddedImage(Mapping{
			Start:  row.Start,
			End:    row.End,
			Offset: row.Offset,
			Name:   row.Path,
			Module: modules[key],
		}))
	}
	return new(Space).Map(mappings...), nil
}

// withEmbeddedImage gives m the module of the ELF image that it maps, if that lies
// inside another file.
func (s *Store) withEmbeddedImage(m Mapping) Mapping {
	if m.Module == nil || m.Offset == 0 {
		return m
	}
	if ref, ok := m.Module.handle.FindEmbedded(m.Offset, m.End-m.Start); ok {
		m.Module = moduleOf(s.files().Handle(ref))
		m.Offset -= uint64(ref.ImageAt)
	}
	return m
}

// moduleOfRow returns the Module of the file that row maps.
func (s *Store) moduleOfRow(row procmaps.Row, root string) *Module {
	ref := objfile.Ref{Path: row.Path, Root: root}
	if row.Deleted {
		err := fmt.Errorf("%s: deleted since it was mapped: %w", row.Path, fs.ErrNotExist)
		return moduleOf(s.files().Failed(ref, err))
	}
	return moduleOf(s.files().Handle(ref))
}
