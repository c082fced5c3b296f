package output

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
)

// NewFolded returns a Writer of the format that flamegraph.pl and speedscope
// read: a line for each distinct stack, outermost frame first, with the sum
// of its weights.
func NewFolded(w io.Writer) Writer {
	return &foldedWriter{buffer: buffer{w: w}, totals: map[string]*uint64{}}
}

// A foldedWriter holds each stack as a string of numbers that stand for names:
// the event's, the thread's, then the functions'.
type foldedWriter struct {
	buffer
	names  table
	totals map[string]*uint64
	key    []byte
}

const idSize = 4

func (f *foldedWriter) Write(st *stacks.MachineStack) error {
	key := f.appendName(f.key[:0], st.Sample.Event)
	key = f.appendName(key, st.Sample.Name)
	for _, site := range slices.Backward(st.Sites) {
		if site.Rendered == nil {
			site.Rendered = [][]byte{f.render(site)}
		}
		key = append(key, site.Rendered[0]...)
	}
	if len(st.Sites) == 0 {
		key = f.appendName(key, "[unknown]")
	}
	f.key = key

	total := f.totals[string(key)]
	if total == nil {
		total = new(uint64)
		f.totals[string(key)] = total
	}
	*total += min(weight(st), math.MaxUint64-*total)
	return nil
}

func (f *foldedWriter) render(site *stacks.Site) (ids []byte) {
	for _, l := range slices.Backward(site.Locations) {
		name := strings.TrimSpace(l.Function)
		if name == "" {
			name = placeName(site)
		}
		ids = f.appendName(ids, name)
	}
	return ids
}

func (f *foldedWriter) appendName(key []byte, name string) []byte {
	return binary.BigEndian.AppendUint32(key, uint32(f.names.add([]byte(foldedName(name)))))
}

// foldedName keeps a name from being read as two frames or two lines. Nor may
// it end in a space and a number, which flamegraph.pl takes for a first count
// and the line for a differential one.
func foldedName(name string) string {
	name = strings.TrimSpace(strings.ReplaceAll(textio.Clean(name), ";", ":"))
	if rest := strings.TrimRight(name, "0123456789."); strings.HasSuffix(rest, " ") {
		return rest[:len(rest)-1] + "_" + name[len(rest):]
	}
	return name
}

// name returns the first name of key.
func (f *foldedWriter) name(key string) string {
	return f.names.items[binary.BigEndian.Uint32([]byte(key[:idSize]))]
}

// compare orders stacks by their names, outermost first.
func (f *foldedWriter) compare(a, b string) int {
	for ; a != "" && b != ""; a, b = a[idSize:], b[idSize:] {
		if a[:idSize] != b[:idSize] {
			return strings.Compare(f.name(a), f.name(b))
		}
	}
	return cmp.Compare(len(a), len(b))
}

func (f *foldedWriter) Flush() error {
	keys := make([]string, 0, len(f.totals))
	for key := range f.totals {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, f.compare)
	// Weights of different events do not add up, so each is a tree of its own.
	oneEvent := len(keys) > 0 && keys[0][:idSize] == keys[len(keys)-1][:idSize]
	for _, key := range keys {
		total := *f.totals[key]
		if oneEvent {
			key = key[idSize:]
		}
		for ; key != ""; key = key[idSize:] {
			if name := f.name(key); name != "" {
				f.b = append(append(f.b, name...), ';')
			}
		}
		f.b = strconv.AppendUint(append(f.b[:len(f.b)-1], ' '), total, 10)
		f.b = append(f.b, '\n')
		f.spill()
	}
	return f.buffer.Flush()
}
