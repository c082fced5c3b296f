package index

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/lang/demangle"
)

// A Function is a source function. Its strings are copies.
type Function struct {
	demangle.Name
	Symbol string // as the symbol table spells it; never empty
	Line   uint32 // where it is declared
	// Verbatim says that Source is shown in every style, as Go's names are.
	Verbatim bool

	address uint64 // that the symbol stands for, or 0
}

// A name is a record of the table of functions or of files. A file has only a symbol.
type name struct {
	symbol, linkage, source string
	line                    uint32
	verbatim                bool
}

// Mangled names are long, and much alike once they are sorted. So a record holds
// only how many bytes its symbol shares with the one before, and the rest. The
// first of each group shares none, which bounds the work of decoding one.
const namesPerGroup = 16

// The bits of a record's flags. Linkage and source are empty unless a bit says that
// they equal the symbol, or that they follow, as changes to it.
const (
	linkageIsSymbol = 1 << iota
	linkageFollows
	sourceIsSymbol
	sourceFollows
	lineFollows
	addressFollows
	isVerbatim
)

// appendName encodes n. If hasAddress, its symbol stands for that address.
func appendName(b []byte, n *name, previous string, address uint64, hasAddress bool) []byte {
	b = appendChange(b, n.symbol, previous)
	flagsAt := len(b)
	b = append(b, 0)
	var flags byte
	for _, field := range [...]struct {
		text              string
		isSymbol, follows byte
	}{{n.linkage, linkageIsSymbol, linkageFollows}, {n.source, sourceIsSymbol, sourceFollows}} {
		switch field.text {
		case "":
		case n.symbol:
			flags |= field.isSymbol
		default:
			flags |= field.follows
			b = appendChange(b, field.text, n.symbol)
		}
	}
	if n.line != 0 {
		flags |= lineFollows
		b = binary.AppendUvarint(b, uint64(n.line))
	}
	if hasAddress {
		flags |= addressFollows
		b = binary.AppendUvarint(b, address)
	}
	if n.verbatim {
		flags |= isVerbatim
	}
	b[flagsAt] = flags
	return b
}

// A change makes one string of another: it keeps so many bytes, and appends rest.
type change struct {
	keep uint64
	rest []byte
}

func appendChange(b []byte, s, from string) []byte {
	keep := 0
	for keep < min(len(s), len(from)) && s[keep] == from[keep] {
		keep++
	}
	b = binary.AppendUvarint(b, uint64(keep))
	b = binary.AppendUvarint(b, uint64(len(s)-keep))
	return append(b, s[keep:]...)
}

// read reads a change to a string of the given length.
func (c *change) read(r *binread.Reader, from uint64) {
	c.keep = r.ULEB()
	c.rest = r.Bytes(r.ULEB())
	if c.keep > from || c.size() > maxName {
		r.Fail()
	}
}

func (c *change) size() uint64 { return c.keep + uint64(len(c.rest)) }

// A record is a name as it stands in the file, but for the change that gives its symbol.
type record struct {
	flags           byte
	linkage, source change
	line            uint32
	address         uint64
}

// A groupReader reads the records of one group in order.
type groupReader struct {
	data    binread.Reader
	symbols [namesPerGroup]change
	count   int // of the records read so far
	record      // the last of them
}

var errName = damaged("a name is cut short or too long")

func (g *groupReader) next() error {
	r := &g.data
	var previous uint64
	if g.count > 0 {
		previous = g.symbols[g.count-1].size()
	}
	symbol := &g.symbols[g.count]
	g.count++
	symbol.read(r, previous)
	g.record = record{flags: r.U8()}
	if g.flags&linkageFollows != 0 {
		g.linkage.read(r, symbol.size())
	}
	if g.flags&sourceFollows != 0 {
		g.source.read(r, symbol.size())
	}
	if g.flags&lineFollows != 0 {
		g.line = uint32(r.ULEB())
	}
	if g.flags&addressFollows != 0 {
		g.address = r.ULEB()
	}
	if r.Failed() || symbol.size() == 0 {
		return errName
	}
	return nil
}

func (g *groupReader) symbolSize() uint64 { return g.symbols[g.count-1].size() }

// symbol builds the last record's symbol from its end, so each byte is copied once.
func (g *groupReader) symbol() string {
	text := make([]byte, g.symbolSize())
	missing := text
	for i := g.count - 1; len(missing) > 0; i-- {
		if c := &g.symbols[i]; c.keep < uint64(len(missing)) {
			copy(missing[c.keep:], c.rest)
			missing = missing[:c.keep]
		}
	}
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// function returns the last record. Its strings are not those of the file.
func (g *groupReader) function() *Function {
	f := &Function{Symbol: g.symbol(), Line: g.line, Verbatim: g.flags&isVerbatim != 0, address: g.address}
	f.Linkage = f.Symbol[:g.linkage.keep] + string(g.linkage.rest)
	f.Source = f.Symbol[:g.source.keep] + string(g.source.rest)
	if g.flags&linkageIsSymbol != 0 {
		f.Linkage = f.Symbol
	}
	if g.flags&sourceIsSymbol != 0 {
		f.Source = f.Symbol
	}
	return f
}

// A nameTable decodes each name once. Its pages are made on first use, so that
// opening a large index clears little memory.
type nameTable struct {
	groups, records part
	symbolsOnly     bool // leave out what a record has from DWARF
	pages           []atomic.Pointer[namePage]
}

const namesPerPage = 256

type namePage [namesPerPage]atomic.Pointer[Function]

func (n *nameTable) init(groups, records part) error {
	count := uint64(records.Count)
	if groups.Size != (count+namesPerGroup-1)/namesPerGroup*groupSize {
		return damaged("its names do not fill their groups")
	}
	n.groups, n.records = groups, records
	n.pages = make([]atomic.Pointer[namePage], count/namesPerPage+1)
	return nil
}

// name returns the record that a scope refers to, or nil for the reference 0.
func (t *Table) name(n *nameTable, reference uint32) (*Function, error) {
	if reference == 0 {
		return nil, nil
	}
	i := reference - 1
	if i >= n.records.Count {
		return nil, errReference
	}
	page := n.pages[i/namesPerPage].Load()
	if page == nil {
		n.pages[i/namesPerPage].CompareAndSwap(nil, new(namePage))
		page = n.pages[i/namesPerPage].Load()
	}
	slot := &page[i%namesPerPage]
	if f := slot.Load(); f != nil {
		return f, nil
	}
	f, err := t.decodeName(n, i)
	if err == nil {
		slot.Store(f)
	}
	return f, err
}

func (t *Table) decodeName(n *nameTable, i uint32) (*Function, error) {
	var g groupReader
	if err := t.openGroup(n, i/namesPerGroup, &g); err != nil {
		return nil, err
	}
	for range i%namesPerGroup + 1 {
		if err := g.next(); err != nil {
			return nil, err
		}
	}
	if n.symbolsOnly {
		g.line = 0
		if g.flags&isVerbatim == 0 {
			g.record = record{flags: linkageIsSymbol, address: g.address}
		}
	}
	if err := t.memory.Take(int(g.symbolSize() + g.linkage.size() + g.source.size())); err != nil {
		return nil, err
	}
	return g.function(), nil
}

func (t *Table) openGroup(n *nameTable, group uint32, g *groupReader) error {
	at := uint64(group) * groupSize
	offsets, err := t.blocks.read(&n.groups, at, min(at+2*groupSize, n.groups.Size))
	if err != nil {
		return err
	}
	end := n.records.Size
	if len(offsets) > groupSize {
		end = uint64(le.Uint32(offsets[groupSize:]))
	}
	data, err := t.blocks.read(&n.records, uint64(le.Uint32(offsets)), end)
	g.data, g.count = binread.New(data), 0
	return err
}

// Addresses yields each name that stands for an address, in sorted order, from the
// first that is not below from. It stops once yield returns false.
func (t *Table) Addresses(from string, yield func(name string, addr uint64) bool) error {
	n := &t.functions
	first, err := t.groupBefore(n, from)
	if err != nil {
		return err
	}
	var g groupReader
	for i := first * namesPerGroup; i < n.records.Count; i++ {
		if i%namesPerGroup == 0 {
			if err := t.openGroup(n, i/namesPerGroup, &g); err != nil {
				return err
			}
		}
		if err := g.next(); err != nil {
			return err
		}
		if g.flags&addressFollows == 0 {
			continue
		}
		if symbol := g.symbol(); symbol >= from && !yield(symbol, g.address) {
			break
		}
	}
	return nil
}

// groupBefore returns the last group that starts below symbol, or else the first.
func (t *Table) groupBefore(n *nameTable, symbol string) (uint32, error) {
	low, high := uint32(0), uint32(n.groups.Size/groupSize)
	for high-low > 1 {
		middle := low + (high-low)/2
		f, err := t.name(n, middle*namesPerGroup+1)
		if err != nil {
			return 0, err
		}
		if f.Symbol < symbol {
			low = middle
		} else {
			high = middle
		}
	}
	return low, nil
}
