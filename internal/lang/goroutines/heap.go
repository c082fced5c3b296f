package goroutines

import (
	"example.com/unspool/machine"
)

// A heap is the memory of a process, with one of its programs to make sense of it.
type heap struct {
	*program
	mem machine.Memory
}

func newHeap(prog *program, mem machine.Memory) *heap { return &heap{prog, mem} }

// read fills p from the process or else from the program's file. It is for what may
// be constant: the file has only the first value of a variable.
func (h *heap) read(p []byte, addr uint64) bool {
	if _, err := h.mem.ReadMemory(p, addr); err == nil {
		return true
	}
	_, err := h.ReadMemory(p, addr)
	return err == nil
}

// constantWord is read for one word, which is 0 if it cannot be read.
func (h *heap) constantWord(addr uint64) uint64 {
	var word [wordSize]byte
	if !h.read(word[:], addr) {
		return 0
	}
	return le.Uint64(word[:])
}

// word returns a word of the process, or 0 if it cannot be read.
func (h *heap) word(addr uint64) uint64 {
	var word [wordSize]byte
	if _, err := h.mem.ReadMemory(word[:], addr); err != nil {
		return 0
	}
	return le.Uint64(word[:])
}

// stringAt returns the Go string whose header is at addr, unless that is longer than limit.
func (h *heap) stringAt(addr, limit uint64) (string, bool) {
	var header [2 * wordSize]byte
	if !h.read(header[:], addr) {
		return "", false
	}
	length := le.Uint64(header[wordSize:])
	if length > limit {
		return "", false
	}
	return h.text(le.Uint64(header[:]), length)
}

func (h *heap) text(addr, length uint64) (string, bool) {
	data := make([]byte, length)
	if length > 0 && !h.read(data, addr) {
		return "", false
	}
	return string(data), true
}

// spanSize is the size of the blocks from which the runtime allocates its g's, one
// after another. The blocks are aligned to it.
const spanSize = 8 << 10

// A spanCache reads g's a block at a time, as each read may be a system call. It
// has several blocks because each processor allocates from its own.
type spanCache struct {
	mem   machine.Memory
	spans [64]machine.Bytes
}

// at returns size bytes from addr, which are valid until the next call, or nil.
func (c *spanCache) at(addr, size uint64) []byte {
	start := addr &^ (spanSize - 1)
	span := &c.spans[start/spanSize%uint64(len(c.spans))]
	if span.Data == nil {
		span.Data = make([]byte, 0, spanSize)
	}
	if span.Addr != start {
		n, _ := c.mem.ReadMemory(span.Data[:spanSize], start) // a part may serve
		*span = machine.Bytes{Addr: start, Data: span.Data[:n]}
	}
	if into := addr - start; into+size <= uint64(len(span.Data)) {
		return span.Data[into : into+size]
	}
	data := make([]byte, size)
	if _, err := c.mem.ReadMemory(data, addr); err != nil {
		return nil
	}
	return data
}
