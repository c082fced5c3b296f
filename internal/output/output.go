// Package output holds the command's output formats.
//
// Every format renders a place in code once, keeps the bytes in its
// walk.Site, and copies them for each further frame there. Names come from
// untrusted files, so each format makes them safe in its own way.
package output

import (
	"io"
	"path"
	"strconv"

	"example.com/unspool/internal/stacks"
)

// A Writer writes stacks in one format. The stacks given to it must come from
// a walk.Walker that feeds no other Writer.
type Writer interface {
	Write(*stacks.MachineStack) error
	// Flush writes what is buffered. For a format that adds stacks up, that is
	// everything: call it once, at the end.
	Flush() error
}

// bufferSize is how much output is gathered for one write: a pipe's capacity.
const bufferSize = 64 << 10

// A buffer gathers output, which the formats append to b directly.
type buffer struct {
	w   io.Writer
	b   []byte
	err error
}

// spill writes the buffer out if it is full. Its error stays for Flush.
func (o *buffer) spill() {
	if len(o.b) >= bufferSize {
		_ = o.Flush()
	}
}

func (o *buffer) Flush() error {
	if o.err == nil && len(o.b) > 0 {
		_, o.err = o.w.Write(o.b)
	}
	o.b = o.b[:0]
	return o.err
}

// weight is what a sample adds to a profile.
func weight(st *stacks.MachineStack) uint64 { return max(st.Sample.Weight, 1) }

func appendHex(b []byte, v uint64) []byte {
	return strconv.AppendUint(append(b, "0x"...), v, 16)
}

// placeName stands in for the name of a function that has none: module+offset
// where there is a module, or else the mapping's name.
func placeName(s *stacks.Site) string {
	switch {
	case s.Module != nil:
		return string(appendHex([]byte(path.Base(moduleName(s))+"+"), s.ELFAddr))
	case s.Mapping.Name != "" && s.Mapping.Name[0] == '[':
		return s.Mapping.Name
	}
	return "[unknown]"
}

// moduleName is the path that the capture gave the site's module, if any.
func moduleName(s *stacks.Site) string {
	if s.Mapping.Name == "" && s.Module != nil {
		return s.Module.Info.Path
	}
	return s.Mapping.Name
}

// A table numbers distinct byte strings from 0, in order of appearance.
type table struct {
	items []string
	index map[string]uint64
}

func (t *table) add(item []byte) uint64 {
	i, ok := t.index[string(item)]
	if !ok {
		if t.index == nil {
			t.index = map[string]uint64{}
		}
		i, t.items = uint64(len(t.items)), append(t.items, string(item))
		t.index[t.items[i]] = i
	}
	return i
}
