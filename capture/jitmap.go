package capture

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
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

// A perf map is looked at again once in each interval, and a few more times
// for addresses that it does not have.
const (
	perfMapInterval = 50 * time.Millisecond
	perfMapRetries  = 16
)

// A rootedPath is a path under a root folder, or on the host if root is empty.
type rootedPath struct{ root, path string }

// A perfMap names generated code from a file that its process may still be
// writing. It keeps no file open, and so outlives its Reader.
type perfMap struct {
	places []rootedPath

	mu      sync.Mutex
	layers  []perfMapLayer // each the next part of the file, at most half as long
	version fs.FileInfo
	end     int64  // of the last whole line
	tail    []byte // what the file had before end
	err     error
	looked  time.Time
	retries int
}

type perfMapLayer struct {
	start   int64
	symbols *textsyms.PerfMap
}

func perfMapName(pid int) string { return fmt.Sprintf("perf-%d.map", pid) }

// livePerfMap returns the map of a running process, which writes it to its own
// /tmp under the ID that it has in its container.
func livePerfMap(pid int) *perfMap {
	return &perfMap{places: []rootedPath{{processRoot(pid), "/tmp/" + perfMapName(innerPID(pid))}}}
}

// withPerfMap returns space with the code that has no file named by the perf
// map of a running process.
func withPerfMap(space *module.Space, pid int, warn func(error)) *module.Space {
	var names *perfMap
	for m := range space.All() {
		if m.Module != nil || m.Resolver != nil {
			continue
		}
		if names == nil {
			// Now, for the way into a container closes when its process exits.
			names = livePerfMap(pid)
			if names.refresh(); names.err != nil && warn != nil {
				warn(names.err)
			}
		}
		m.Resolver = names
		space = space.Map(m)
	}
	return space
}

// perfMapOf returns the map of a recorded process.
func (p *perfSource) perfMapOf(pr *perfProcess) *perfMap {
	if pr.perfMap != nil {
		return pr.perfMap
	}
	name := perfMapName(pr.pid)
	places := []rootedPath{{p.in.opts.Root, "/tmp/" + name}, {"", p.in.locate(name)}}
	if p.files.local() && stillRuns(pr.pid, pr.program) {
		own := livePerfMap(pr.pid).places
		if sameFile(processRoot(pr.pid)+"/tmp", "/tmp") { // it will outlast the process
			own[0].root = ""
		} else if p.in.opts.Root == "" {
			places = places[1:] // the host's is another process's
		}
		places = append(own, places...)
	}
	pr.perfMap = &perfMap{places: places}
	return pr.perfMap
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Resolve reports damage to the file only for an address that it cannot name.
func (m *perfMap) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.looked) >= perfMapInterval {
		m.refresh()
		m.looked, m.retries = time.Now(), perfMapRetries
	}
	s, ok := m.lookup(addr)
	if !ok && m.retries > 0 {
		m.retries--
		m.refresh()
		s, ok = m.lookup(addr)
	}
	if !ok {
		return dst, m.err
	}
	return append(dst, s.Location(addr)), nil
}

func (m *perfMap) lookup(addr uint64) (textsyms.Symbol, bool) {
	for _, layer := range slices.Backward(m.layers) {
		if s, ok := layer.symbols.Lookup(addr); ok {
			return s, true
		}
	}
	return textsyms.Symbol{}, false
}

// refresh reads what is new. If the file has gone, what was read stays.
func (m *perfMap) refresh() {
	for _, place := range m.places {
		f, err := objfile.OpenIn(place.root, place.path)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				m.err = err
			}
			continue
		}
		if err := errors.Join(m.readNew(f), f.Close()); err != nil {
			m.err = fmt.Errorf("%s: %w", f.Name(), err)
		}
		m.places = []rootedPath{place}
		return
	}
}

func (m *perfMap) readNew(f *os.File) error {
	info, err := f.Stat()
	if err != nil || m.version != nil && info.Size() == m.version.Size() && info.ModTime().Equal(m.version.ModTime()) {
		return err
	}
	const tailSize = 256
	if !bytes.Equal(readBefore(f, m.end, tailSize), m.tail) { // written anew, as the JVM does it
		m.layers, m.end, m.err = nil, 0, nil
	}
	// Read again the layers that the new part has caught up with. So there are
	// few, and a line is read O(log n) times.
	start := m.end
	for n := len(m.layers) - 1; n >= 0 && start-m.layers[n].start <= 2*(info.Size()-start); n-- {
		start, m.layers = m.layers[n].start, m.layers[:n]
	}
	symbols, err := textsyms.ReadPerfMap(io.NewSectionReader(f, start, info.Size()-start))
	m.layers, m.version = append(m.layers, perfMapLayer{start, symbols}), info

	// An unfinished line is read again, with its rest.
	last := readBefore(f, info.Size(), min(info.Size()-start, textio.MaxLine))
	m.end = info.Size() - int64(len(last)-(bytes.LastIndexByte(last, '\n')+1))
	m.tail = readBefore(f, m.end, tailSize)
	switch {
	case err == nil || m.end == start:
		return nil
	case start > 0:
		return fmt.Errorf("counting from byte %d: %w", start, err)
	}
	return err
}

// readBefore returns what f has of the n bytes before end.
func readBefore(f *os.File, end, n int64) []byte {
	data := make([]byte, min(n, end))
	got, _ := f.ReadAt(data, end-int64(len(data)))
	return data[:got]
}
