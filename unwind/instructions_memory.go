package unwind

import (
	"bytes"
	"sort"
	"sync"

	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/machine"
)

// Code with no file has no symbols to say where functions start, and its mapping
// may be huge. So it is analysed a tile at a time, with a margin of one tile on
// either side so that a function which crosses the edge is seen whole.
const (
	tileSize = 16 << 10
	maxTiles = 64 // An Unwinder that has this many drops them all.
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

// A tile is a copy of some code, margins included, with its analysis.
type tile struct {
	text     codeflow.Text
	analyzer *codeflow.Analyzer
}

func newTile(q *ruleQuery, text codeflow.Text) *tile {
	texts := codeflow.WithFarTargets(q.arch, text, q.readInMapping)
	source := codeflow.Source{Arch: q.arch, Texts: texts, Generated: true}
	return &tile{text: text, analyzer: codeflow.New(source)}
}

// readInMapping returns what can be read of [start, end) within the mapping of q.
func (q *ruleQuery) readInMapping(start, end uint64) codeflow.Text {
	start, end = max(start, q.start), min(end, q.end)
	if start >= end {
		return codeflow.Text{}
	}
	code := make([]byte, end-start)
	n, _ := q.memory.ReadMemory(code, start)
	return codeflow.Text{Addr: start, Code: code[:min(max(n, 0), len(code))]}
}

// matches reports whether t was made from the same bytes at the same address.
func (t *tile) matches(text codeflow.Text) bool {
	return t.text.Addr == text.Addr && bytes.Equal(t.text.Code, text.Code)
}

// analyzer returns one for the code around q, or nil if that was not captured.
func (c *capturedCode) analyzer(q *ruleQuery) *codeflow.Analyzer {
	text := readTile(q)
	if len(text.Code) == 0 {
		return nil
	}
	// A JIT may map each function by itself, so several mappings can share a tile.
	tileStart := q.addr() &^ (tileSize - 1)
	key := tileKey{arch: q.arch, addr: max(tileStart, q.start)}

	c.mu.Lock()
	defer c.mu.Unlock()
	// Processes have different code at one address, and a JIT rewrites its own, so a
	// tile serves only while the bytes are the same.
	if t := c.tiles[key]; t != nil && t.matches(text) {
		return t.analyzer
	}
	if c.tiles == nil || len(c.tiles) == maxTiles {
		c.tiles = map[tileKey]*tile{}
	}
	t := newTile(q, text)
	c.tiles[key] = t
	return t.analyzer
}

// readTile returns as much of the tile of q, and of its margins, as can be read
// without a gap on either side of q's address.
func readTile(q *ruleQuery) codeflow.Text {
	addr := q.addr()
	if addr < q.start || addr >= q.end || q.code(addr, 1) == nil {
		return codeflow.Text{}
	}
	offsetInTile := addr % tileSize
	before := int(min(tileSize+offsetInTile, addr-q.start))
	after := int(min(2*tileSize-offsetInTile, q.end-addr))
	start := addr - uint64(before)
	code := make([]byte, before+after)

	// A short read says where readable memory ends, but not where it starts. That
	// takes a search for the first byte from which a read reaches addr.
	readUpToAddr := func(skip int) (complete bool) {
		n, _ := q.memory.ReadMemory(code[skip:before], start+uint64(skip))
		return n == before-skip
	}
	skip := 0
	if !readUpToAddr(0) {
		skip = sort.Search(before, readUpToAddr)
		readUpToAddr(skip) // The search may have ended on a read that failed.
	}

	n, _ := q.memory.ReadMemory(code[before:], addr)
	n = min(max(n, 0), after) // The Memory is the user's, and may miscount.
	return codeflow.Text{Addr: start + uint64(skip), Code: code[skip : before+n]}
}
