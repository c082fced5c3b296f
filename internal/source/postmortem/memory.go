package postmortem

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"slices"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

const (
	wordSize = 8
	// maxText bounds a message. A snapshot keeps a string of that length whole.
	maxText = 16 << 10
	// maxSearched bounds a search of all the process's data.
	maxSearched = 64 << 20
	// maxMatches bounds the places that the searches for one crash look into.
	maxMatches = 1 << 12
	// searchStep is how much a search reads at once.
	searchStep = 64 << 10
)

var le = binary.LittleEndian

// A memory reads a thread's process: from the capture and, for the code and
// constants that a core leaves out, from the files.
type memory struct {
	thread  *unwind.Thread
	buf     []byte // the result of the last read
	chunk   []byte // the piece that is being searched
	matches int    // how many the searches have had
}

func (m *memory) reset(t *unwind.Thread) { m.thread, m.matches = t, 0 }

// layout returns the process's mappings, or nil if the capture lacks them.
func (m *memory) layout() source.Layout {
	if mapped, ok := m.thread.Memory.(source.MappedMemory); ok {
		return mapped.Layout()
	}
	return nil
}

// readCaptured fills as much of p as the capture holds, and returns that part.
func (m *memory) readCaptured(p []byte, addr uint64) []byte {
	n, _ := m.thread.Stack.ReadMemory(p, addr)
	if n < len(p) && m.thread.Memory != nil {
		more, _ := m.thread.Memory.ReadMemory(p[n:], addr+uint64(n))
		n += more
	}
	return p[:n]
}

// read returns up to size bytes, which are valid until the next read.
func (m *memory) read(addr uint64, size int) []byte {
	m.buf = slices.Grow(m.buf[:0], size)[:size]
	n := len(m.readCaptured(m.buf, addr))
	if n < size {
		n += readConstants(m.thread.Space, m.buf[n:], addr+uint64(n))
	}
	return m.buf[:n]
}

// word returns the 64 bits at addr, and whether they could be read.
func (m *memory) word(addr uint64) (uint64, bool) {
	b := m.read(addr, wordSize)
	if len(b) < wordSize {
		return 0, false
	}
	return le.Uint64(b), true
}

// pointer returns the word at addr, or null if that cannot be read. A chain of them
// ends in null if any link fails, as nothing is mapped there.
func (m *memory) pointer(addr uint64) uint64 {
	v, _ := m.word(addr)
	return v
}

// text returns the C string at addr, or "". One past the limit is cut, and ends in dots.
func (m *memory) text(addr uint64) string {
	for _, size := range [...]int{256, maxText} {
		b := m.read(addr, size)
		if text, _, ok := bytes.Cut(b, []byte{0}); ok {
			return string(text)
		}
		if len(b) < size {
			return ""
		}
	}
	return string(m.buf) + "..."
}

// readConstants reads from the file that is loaded at addr, if the process cannot have
// changed those bytes. A file's constants lie beside its code, on either side.
func readConstants(space *module.Space, p []byte, addr uint64) int {
	code := bridge.RangesOf(space)
	var neighbors [2]module.Mapping
	if below := code.Below(addr + 1); below != nil {
		neighbors[0], _ = space.Find(below.Start)
	}
	for m := range space.All() {
		if m.Start > addr {
			neighbors[1] = m
			break
		}
	}
	n := 0
	for _, m := range neighbors {
		useFile(m, func(o *objfile.OpenModule, bias uint64) {
			if n == 0 && isConstant(o.Main.Segments, addr-bias, bias) {
				n = copy(p, o.Main.At(addr-bias))
			}
		})
	}
	return n
}

// isConstant reports whether the process has at an ELF address what the file has.
func isConstant(segments []elf.ProgHeader, addr, bias uint64) bool {
	return slices.ContainsFunc(segments, func(p elf.ProgHeader) bool {
		readOnly := p.Type == elf.PT_LOAD && p.Flags&elf.PF_W == 0
		// Relocation writes to this segment, and a capture then holds it. In a program
		// with a fixed address there may have been nothing to write.
		unrelocated := p.Type == elf.PT_GNU_RELRO && bias == 0
		return (readOnly || unrelocated) && addr-p.Vaddr < p.Filesz
	})
}

// useFile calls use with the file whose code m maps, and with what loading added to
// its addresses. It does nothing if that file is not at hand.
func useFile(m module.Mapping, use func(o *objfile.OpenModule, bias uint64)) {
	if m.Module == nil {
		return
	}
	// A file that cannot be used is reported by the stacks that need it.
	_ = bridge.HandleOf(m.Module).Use(func(o *objfile.OpenModule) error {
		if bias, ok := source.BiasOfCode(o.Main.Segments, m); ok {
			use(o, bias)
		}
		return nil
	})
}

// search calls found with each aligned address in [start, end) that holds value, until
// it returns true. It reports whether it did.
func (m *memory) search(start, end, value uint64, found func(addr uint64) bool) bool {
	var pattern [wordSize]byte
	le.PutUint64(pattern[:], value)
	m.chunk = slices.Grow(m.chunk[:0], searchStep)
	for addr := start &^ (wordSize - 1); addr < end && m.matches < maxMatches; {
		data := m.readCaptured(m.chunk[:min(searchStep, end-addr)], addr)
		for from := 0; from < len(data) && m.matches < maxMatches; {
			i := bytes.Index(data[from:], pattern[:])
			if i < 0 {
				break
			}
			at := from + i
			m.matches++
			if at%wordSize == 0 && found(addr+uint64(at)) {
				return true
			}
			from = at&^(wordSize-1) + wordSize
		}
		// What follows a short read is missing, at least to the end of its page.
		next := addr + uint64(len(data))
		if len(data) < searchStep {
			next = source.RangeEnd(next&^(source.PageSize-1), source.PageSize)
		}
		addr = next
	}
	return false
}

// searchData is search over all writable memory, the smallest mappings first, up to a limit.
func (m *memory) searchData(value uint64, found func(addr uint64) bool) bool {
	areas := slices.DeleteFunc(slices.Clone(m.layout()), func(a source.Area) bool { return !a.Write })
	slices.SortStableFunc(areas, func(a, b source.Area) int { return cmp.Compare(a.End-a.Start, b.End-b.Start) })
	budget := uint64(maxSearched)
	for _, a := range areas {
		size := min(a.End-a.Start, budget)
		if m.search(a.Start, a.Start+size, value, found) {
			return true
		}
		budget -= size
	}
	return false
}
