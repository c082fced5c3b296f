package gsym

import (
	"bytes"
	"sort"
	"strings"
	"sync"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/tables/index"
)

// A Table is an open GSYM file. It is safe for concurrent use.
type Table struct {
	header                              header
	data                                []byte
	addresses, infos, fileTable, strtab []byte

	memory    index.Memory
	mu        sync.RWMutex
	functions map[uint32]*index.Function // by the offsets of their names
	paths     map[uint32]string          // by their numbers in the file table
}

// Open reads the header of a GSYM file, whose bytes it borrows. Charge is told of
// the heap memory that lookups take for the names that they copy.
func Open(data []byte, charge func(bytes int64)) (*Table, error) {
	h, err := readHeader(data)
	if err != nil {
		return nil, err
	}
	t := &Table{header: h, data: data, functions: map[uint32]*index.Function{}, paths: map[uint32]string{}}
	t.memory.Init(len(data), charge)
	r := binread.At(data, HeadSize)
	t.addresses = r.Bytes(uint64(h.NumAddresses) * uint64(h.AddrOffSize))
	r.Skip(uint64(paddingAfter(r.Pos())))
	t.infos = r.Bytes(uint64(h.NumAddresses) * infoOffsetSize)
	t.fileTable = r.Bytes(uint64(r.U32()) * fileEntrySize)
	strtab := binread.At(data, uint64(h.StrtabOffset))
	t.strtab = strtab.Bytes(uint64(h.StrtabSize))
	if r.Failed() || strtab.Failed() {
		return nil, errCutShort
	}
	// The last function ends the file, so reading it shows a truncation at once.
	if last := t.count() - 1; last >= 0 {
		if _, err := t.functionInfo(last); err != nil {
			return nil, err
		}
	}
	return t, nil
}

var (
	errCutShort  = damaged("it is cut short")
	errReference = damaged("a reference leads outside its table")
)

func (t *Table) count() int { return len(t.infos) / infoOffsetSize }

// start returns the address of function i.
func (t *Table) start(i int) uint64 {
	var offset [8]byte
	width := int(t.header.AddrOffSize)
	copy(offset[:], t.addresses[i*width:][:width])
	return t.header.BaseAddress + le.Uint64(offset[:])
}

// A functionInfo is a FunctionInfo whose records are not yet decoded.
type functionInfo struct {
	start         uint64
	size, name    uint32
	lines, inline []byte
}

// maxRecords bounds the records of one function. LLVM defines four kinds.
const maxRecords = 64

func (t *Table) functionInfo(i int) (functionInfo, error) {
	r := binread.At(t.data, uint64(le.Uint32(t.infos[i*infoOffsetSize:])))
	f := functionInfo{start: t.start(i), size: r.U32(), name: r.U32()}
	for range maxRecords {
		kind := r.U32()
		record := r.Bytes(uint64(r.U32()))
		switch {
		case r.Failed():
			return f, errCutShort
		case kind == infoEndOfList:
			return f, nil
		case kind == infoLineTable:
			f.lines = record
		case kind == infoInline:
			f.inline = record
		}
	}
	return f, damaged("a function has no end")
}

// find returns the function that holds addr. Of several that start together it
// takes the first that does, and one with no size reaches to the next, as in LLVM.
func (t *Table) find(addr uint64) (f functionInfo, found bool, err error) {
	end := sort.Search(t.count(), func(i int) bool { return t.start(i) > addr })
	if end == 0 {
		return f, false, nil
	}
	start := t.start(end - 1)
	first := end - 1
	for first > 0 && end-first < maxRecords && t.start(first-1) == start {
		first--
	}
	for i := first; i < end; i++ {
		f, err = t.functionInfo(i)
		if err != nil || f.size == 0 || addr-f.start < uint64(f.size) {
			return f, err == nil, err
		}
	}
	return f, false, nil
}

// LookupSymbol yields the function that holds addr, if one does, with no line.
func (t *Table) LookupSymbol(addr uint64, yield func(index.Frame)) error {
	f, found, err := t.find(addr)
	if !found {
		return err
	}
	return t.yieldFrame(f.name, position{}, index.Frame{Start: f.start}, yield)
}

// Lookup yields the frames at addr, innermost first, and none if no function holds
// it. After an error the frames are not the whole chain.
func (t *Table) Lookup(addr uint64, yield func(index.Frame)) error {
	f, found, err := t.find(addr)
	if !found {
		return err
	}
	if f.lines == nil { // LLVM then gives no inlined calls either
		return t.yieldFrame(f.name, position{}, index.Frame{Start: f.start}, yield)
	}
	at, err := findLine(f.lines, addr-f.start)
	if err != nil {
		return err
	}
	var room [32]call
	calls, err := appendCalls(room[:0], f.inline, f.start, addr)
	if err != nil {
		return err
	}
	// The line table gives the position of the innermost frame only. The outermost
	// entry of the tree stands for the function itself.
	for i := len(calls) - 1; i > 0; i-- {
		if err := t.yieldFrame(calls[i].name, at, index.Frame{Inlined: true}, yield); err != nil {
			return err
		}
		at = calls[i].site
	}
	return t.yieldFrame(f.name, at, index.Frame{Start: f.start}, yield)
}

// yieldFrame completes f with a name and a position.
func (t *Table) yieldFrame(name uint32, at position, f index.Frame, yield func(index.Frame)) (err error) {
	f.Line = at.line
	f.Function, err = remember(t, t.functions, name, (*Table).readFunction)
	if err == nil && at.file != 0 {
		f.File, err = remember(t, t.paths, at.file, (*Table).readPath)
	}
	if err == nil {
		yield(f)
	}
	return err
}

// remember returns what read gave for a key the first time.
func remember[T any](t *Table, known map[uint32]T, key uint32, read func(*Table, uint32) (T, error)) (T, error) {
	t.mu.RLock()
	v, ok := known[key]
	t.mu.RUnlock()
	if ok {
		return v, nil
	}
	v, err := read(t, key)
	if err == nil {
		t.mu.Lock()
		known[key] = v
		t.mu.Unlock()
	}
	return v, err
}

// readFunction returns nil for a function that has no name.
func (t *Table) readFunction(offset uint32) (*index.Function, error) {
	name, err := t.readString(offset)
	if name == "" {
		return nil, err
	}
	f := &index.Function{Symbol: name}
	f.Linkage = name
	return f, nil
}

func (t *Table) readPath(file uint32) (string, error) {
	r := binread.At(t.fileTable, uint64(file)*fileEntrySize)
	dirOffset, baseOffset := r.U32(), r.U32()
	if r.Failed() {
		return "", errReference
	}
	dir, err := t.readString(dirOffset)
	if err != nil {
		return "", err
	}
	base, err := t.readString(baseOffset)
	if dir == "" || dir == "/" {
		return dir + base, err
	}
	return dir + "/" + base, err
}

// splitPath is the inverse of readPath.
func splitPath(path string) (dir, base string) {
	slash := strings.LastIndexByte(path, '/')
	if slash <= 1 {
		return "", path
	}
	return path[:slash], path[slash+1:]
}

func (t *Table) readString(offset uint32) (string, error) {
	text, err := t.borrowString(offset)
	if err == nil {
		err = t.memory.Take(len(text))
	}
	if err != nil {
		return "", err
	}
	return string(text), nil
}

func (t *Table) borrowString(offset uint32) ([]byte, error) {
	rest := t.strtab[min(uint64(offset), uint64(len(t.strtab))):]
	n := bytes.IndexByte(rest[:min(len(rest), maxName+1)], 0)
	if n < 0 {
		return nil, damaged("a name is cut short or too long")
	}
	return rest[:n], nil
}

// Addresses yields the name and start of each function, until yield returns false.
func (t *Table) Addresses(yield func(name string, addr uint64) bool) error {
	for i := range t.count() {
		info, err := t.functionInfo(i)
		if err != nil {
			return err
		}
		f, err := remember(t, t.functions, info.name, (*Table).readFunction)
		if err != nil {
			return err
		}
		if f != nil && !yield(f.Symbol, info.start) {
			break
		}
	}
	return nil
}
