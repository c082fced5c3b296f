package corefile

import (
	"errors"
	"fmt"
	"sort"

	"example.com/unspool/internal/base/binread"
)

// A FileMapping is one entry of NT_FILE.
type FileMapping struct {
	Start, End, Offset uint64
	Path               string
}

// FileAt returns the entry of NT_FILE that holds addr.
func (f *File) FileAt(addr uint64) (FileMapping, bool) {
	above := sort.Search(len(f.Files), func(i int) bool { return f.Files[i].Start > addr })
	if above == 0 || addr >= f.Files[above-1].End {
		return FileMapping{}, false
	}
	return f.Files[above-1], true
}

// readFileNote reads the first NT_FILE note, and ignores any other.
func (r *noteReader) readFileNote(n note) error {
	if r.Files != nil {
		return nil
	}
	if n.descSize > maxFileNote {
		return fmt.Errorf("the list of mapped files has %d bytes, more than the limit of %d MiB", n.descSize, maxFileNote>>20)
	}
	desc, err := r.load(n.descOffset, n.descSize)
	if err != nil {
		return err
	}
	r.parseFiles(desc)
	return nil
}

// parseFiles decodes NT_FILE: a count, the page size in which offsets are given,
// a table of start, end and offset, and then the paths.
func (r *noteReader) parseFiles(desc []byte) {
	const entrySize = 24
	table := binread.New(desc)
	count := table.U64()
	pageSize := table.U64()
	// An empty list differs from none: see File.Files.
	r.Files = []FileMapping{}
	if count > uint64(table.Len())/entrySize || count > maxSegments {
		r.addProblem(fmt.Errorf("the list of mapped files is damaged: it claims %d entries", count))
		return
	}
	paths := binread.At(table.Rest(), count*entrySize)
	var m FileMapping
	for range count {
		m.Start = table.U64()
		m.End = table.U64()
		m.Offset = table.U64() * pageSize
		path := paths.CString()
		if paths.Failed() {
			r.addProblem(errors.New("the list of mapped files is damaged: paths are missing"))
			break
		}
		// A file's mappings follow each other, and can share one string.
		if string(path) != m.Path {
			m.Path = string(path)
		}
		if m.Start < m.End {
			r.Files = append(r.Files, m)
		}
	}
	listed := len(r.Files)
	r.Files = disjoint(r.Files, func(m FileMapping) (start, end uint64) { return m.Start, m.End })
	if dropped := listed - len(r.Files); dropped > 0 {
		r.addProblem(fmt.Errorf("the list of mapped files is damaged: %d entries overlap others", dropped))
	}
}
