package unwind

import (
	"bytes"
	"sort"
	"sync"

	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/machine"
)

// Code with no file is analysed a tile at a time, with a tile's margin on
// either side so that a function which crosses the edge is seen whole.
const (
	tileSize = 16 << 10
	maxTiles = 64 // kept by one Unwinder; then it starts again
)

// capturedCode holds the analyses of code that was read from memory.
type capturedCode struct {
	mu    sync.Mutex
	tiles map[tileKey]*tile
}

type tileKey struct {
	arch machine.Arch
	addr uint64
}

type tile struct {
	codeflow.Text
	analyzer *codeflow.Analyzer
}

// analyzer returns one for the code around s, or nil if that was not captured.
// Processes have different code at one address, and a JIT rewrites its own, so a
// tile serves only while the bytes are the same.
func (c *capturedCode) analyzer(s *site) *codeflow.Analyzer {
	text := readTile(s)
	if len(text.Code) == 0 {
		return nil
	}
	key := tileKey{s.arch, max(s.addr()&^(tileSize-1), s.start)} // a JIT may map each function apart
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tiles[key]
	if t == nil || t.Addr != text.Addr || !bytes.Equal(t.Code, text.Code) {
		if c.tiles == nil || len(c.tiles) == maxTiles {
			c.tiles = map[tileKey]*tile{}
		}
		t = &tile{text, codeflow.New(codeflow.Source{Arch: s.arch, Texts: []codeflow.Text{text}, Generated: true})}
		c.tiles[key] = t
	}
	return t.analyzer
}

// readTile returns as much of the tile of s, and of its margins, as can be read
// without a break.
func readTile(s *site) codeflow.Text {
	addr := s.addr()
	if addr < s.start || addr >= s.end || s.code(addr, 1) == nil {
		return codeflow.Text{}
	}
	offset := addr & (tileSize - 1)
	before, after := min(tileSize+offset, addr-s.start), min(2*tileSize-offset, s.end-addr)
	code := make([]byte, before+after)
	readsFrom := func(skip int) bool {
		n, _ := s.memory.ReadMemory(code[skip:before], addr-before+uint64(skip))
		return n == int(before)-skip
	}
	skip := 0
	if !readsFrom(0) {
		skip = sort.Search(int(before), readsFrom)
		readsFrom(skip)
	}
	n, _ := s.memory.ReadMemory(code[before:], addr)
	return codeflow.Text{Addr: addr - before + uint64(skip), Code: code[skip : int(before)+min(max(n, 0), int(after))]}
}
