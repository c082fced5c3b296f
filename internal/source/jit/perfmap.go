package jit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/sourceline"
)

const (
	// A perf map is looked at again once in each interval, and a few more times
	// for addresses that it does not have.
	refreshInterval    = 50 * time.Millisecond
	retriesPerInterval = 16

	// tailSize is how many of the last bytes read are kept, to tell a file that has
	// grown from one that was written anew.
	tailSize = 256
)

// A PerfMap is a module.Resolver that names generated code from a file that its
// process may still be writing. It keeps no file open, and so needs no closing.
// It is safe for concurrent use.
type PerfMap struct {
	mu     sync.Mutex
	places []Place // where to look; once the file is found, only that place

	// Each layer holds the next part of the file, and is less than half as long as
	// the one before. So there are few, and a line is read O(log n) times.
	layers  []layer
	version fs.FileInfo // the file as it was last read
	end     int64       // the offset after its last whole line
	tail    []byte      // the bytes before end
	err     error       // what was wrong with it

	damageReported bool // Poll has warned
	hasTrampolines bool // it lists code that only a trampolineStepper can unwind

	intervalStart time.Time
	retriesLeft   int
}

// A layer is the symbols of one part of a perf map.
type layer struct {
	start   int64 // the part's offset in the file
	symbols *textsyms.PerfMap
}

// NewPerfMap returns the map at the first of the places that has one. Nothing is
// read until an address is asked for, and the file need not exist yet.
func NewPerfMap(places ...Place) *PerfMap { return &PerfMap{places: places} }

// Resolve reports damage to the file only for an address that it cannot name.
func (m *PerfMap) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	s, ok, err := m.find(addr)
	if !ok {
		return dst, err
	}
	return append(dst, s.Location(addr)), nil
}

// Poll catches up with the file, and reports whether there is one. The first time
// that it finds the file damaged, it tells warn.
func (m *PerfMap) Poll(warn func(error)) (exists bool) {
	m.mu.Lock()
	m.refreshIfDue()
	exists, err := m.version != nil, m.err
	isNews := err != nil && !m.damageReported
	if isNews {
		m.damageReported = true
	}
	m.mu.Unlock()

	if isNews {
		warn(err)
	}
	return exists
}

func (m *PerfMap) refreshIfDue() {
	if time.Since(m.intervalStart) >= refreshInterval {
		m.refresh()
		m.intervalStart = time.Now()
		m.retriesLeft = retriesPerInterval
	}
}

// find returns the symbol at addr, and what is wrong with the file.
func (m *PerfMap) find(addr uint64) (s textsyms.Symbol, ok bool, damage error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshIfDue()
	s, ok = m.lookup(addr)
	if !ok && m.retriesLeft > 0 {
		m.retriesLeft--
		m.refresh()
		s, ok = m.lookup(addr)
	}
	return s, ok, m.err
}

// lookup prefers later lines, because a runtime reuses addresses.
func (m *PerfMap) lookup(addr uint64) (textsyms.Symbol, bool) {
	for _, l := range slices.Backward(m.layers) {
		if s, ok := l.symbols.Lookup(addr); ok {
			return s, true
		}
	}
	return textsyms.Symbol{}, false
}

// refresh reads what is new. If the file has gone, what was read stays.
func (m *PerfMap) refresh() {
	for _, place := range m.places {
		f, err := place.open()
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				m.err = err
			}
			continue
		}
		if err := errors.Join(m.readNew(f), f.Close()); err != nil {
			m.err = fmt.Errorf("%s: %w", f.Name(), err)
		}
		m.places = []Place{place}
		return
	}
}

// readNew adds a layer for what has been written to f since the last call.
func (m *PerfMap) readNew(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if m.isCurrent(info) {
		return nil
	}
	m.version = info
	size := info.Size()

	// The JVM does not append to its map, but writes all of it anew.
	rewritten := !bytes.Equal(readBefore(f, m.end, tailSize), m.tail)
	if rewritten {
		m.layers, m.end, m.err = nil, 0, nil
	}
	start := m.dropShortLayers(size)
	text := &lineCutter{r: io.NewSectionReader(f, start, size-start)}
	symbols, err := textsyms.ReadPerfMap(text)
	m.layers = append(m.layers, layer{start, symbols})
	m.hasTrampolines = m.hasTrampolines || symbols.ContainsFunc(isTrampoline)

	// An unfinished line is read again next time, with its rest.
	last := readBefore(f, size, min(size-start, textio.MaxLine))
	unfinished := last[bytes.LastIndexByte(last, '\n')+1:]
	m.end = size - int64(len(unfinished))
	m.tail = readBefore(f, m.end, tailSize)

	hasWholeLine := m.end != start
	switch {
	case err == nil && text.hasCut:
		return errLineCut
	case err == nil || !hasWholeLine:
		return nil
	case start > 0:
		return fmt.Errorf("counting from byte %d: %w", start, err)
	}
	return err
}

func (m *PerfMap) isCurrent(info fs.FileInfo) bool {
	return m.version != nil && info.Size() == m.version.Size() && info.ModTime().Equal(m.version.ModTime())
}

// dropShortLayers removes the last layers while they are at most twice as long as
// the rest of a file of that size. It returns the offset at which the rest then starts.
func (m *PerfMap) dropShortLayers(size int64) (start int64) {
	start = m.end
	for len(m.layers) > 0 {
		last := m.layers[len(m.layers)-1]
		if start-last.start > 2*(size-start) {
			break
		}
		start = last.start
		m.layers = m.layers[:len(m.layers)-1]
	}
	return start
}

// readBefore returns what f has of the n bytes before end.
func readBefore(f *os.File, end, n int64) []byte {
	data := make([]byte, min(n, end))
	got, _ := f.ReadAt(data, end-int64(len(data)))
	return data[:got]
}
