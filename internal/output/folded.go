package output

import (
	"cmp"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
)

// NewFolded returns a Writer of the format that flamegraph.pl and speedscope
// read: a line for each distinct stack, outermost frame first, with the sum
// of its weights.
func NewFolded(w io.Writer) Writer {
	return &foldedWriter{buffer: buffer{w: w}, ids: map[string]uint32{}, totals: map[string]*uint64{}}
}

// A foldedWriter holds each distinct stack as a key: a string of IDs that stand
// for the event's name, the thread's, and then the functions', outermost first.
type foldedWriter struct {
	buffer
	names  []string          // by ID
	ids    map[string]uint32 // by name
	totals map[string]*uint64
	cache  chainCache[[]byte] // the IDs of a machine frame

	// These are reused from one stack to the next.
	key    []byte
	pieces [][]byte
}

const idSize = 4

func (f *foldedWriter) Write(st *stacks.Stack) error {
	f.pieces = f.pieces[:0]
	for chain := range stacks.Chains(st.Frames) {
		f.pieces = append(f.pieces, f.cache.get(chain, f.render))
	}
	key := f.appendID(f.key[:0], st.Event)
	key = f.appendID(key, st.Name)
	// The names stay as they are, for the tools that search and compare by them.
	if guessed := st.GuessedFrames(); guessed > 0 {
		key = f.appendID(key, "["+plural.Count(guessed, "guessed frame")+"]")
	}
	for _, ids := range slices.Backward(f.pieces) {
		key = append(key, ids...)
	}
	if len(st.Frames) == 0 {
		key = f.appendID(key, "[unknown]")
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

func (f *foldedWriter) render(chain stacks.InlineChain) (ids []byte) {
	for _, frame := range slices.Backward(chain) {
		name := strings.TrimSpace(frame.Function)
		if name == "" {
			name = placeholderName(frame.Place)
		}
		ids = f.appendID(ids, name)
	}
	return ids
}

// appendID appends the ID of name, which it gives one if it has none.
func (f *foldedWriter) appendID(key []byte, name string) []byte {
	name = foldedName(name)
	id, ok := f.ids[name]
	if !ok {
		id = uint32(len(f.names))
		f.ids[name] = id
		f.names = append(f.names, name)
	}
	return binary.BigEndian.AppendUint32(key, id)
}

// foldedName keeps a name from being read as two frames or two lines. Nor may
// it end in a space and a number, which flamegraph.pl takes for a first count
// and the line for a differential one.
func foldedName(name string) string {
	name = strings.TrimSpace(strings.ReplaceAll(textio.Clean(name), ";", ":"))
	beforeNumber := strings.TrimRight(name, "0123456789.")
	if words, ok := strings.CutSuffix(beforeNumber, " "); ok {
		return words + "_" + name[len(beforeNumber):]
	}
	return name
}

func (f *foldedWriter) firstName(key string) string {
	return f.names[binary.BigEndian.Uint32([]byte(key[:idSize]))]
}

// compareKeys orders stacks by their names, outermost first.
func (f *foldedWriter) compareKeys(a, b string) int {
	for ; a != "" && b != ""; a, b = a[idSize:], b[idSize:] {
		if a[:idSize] != b[:idSize] {
			return strings.Compare(f.firstName(a), f.firstName(b))
		}
	}
	return cmp.Compare(len(a), len(b))
}

func (f *foldedWriter) Flush() error {
	keys := slices.SortedFunc(maps.Keys(f.totals), f.compareKeys)
	// Weights of different events do not add up, so each event is the root of a
	// tree of its own. A lone event needs no such root.
	oneEvent := len(keys) > 0 && keys[0][:idSize] == keys[len(keys)-1][:idSize]
	for _, key := range keys {
		total := *f.totals[key]
		if oneEvent {
			key = key[idSize:]
		}
		f.appendLine(key, total)
		f.flushIfFull()
	}
	return f.buffer.Flush()
}

func (f *foldedWriter) appendLine(key string, total uint64) {
	for ; key != ""; key = key[idSize:] {
		if name := f.firstName(key); name != "" {
			f.b = append(f.b, name...)
			f.b = append(f.b, ';')
		}
	}
	f.b[len(f.b)-1] = ' ' // in place of the last semicolon
	f.b = strconv.AppendUint(f.b, total, 10)
	f.b = append(f.b, '\n')
}
