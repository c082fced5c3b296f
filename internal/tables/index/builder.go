package index

import (
	"slices"
	"strings"
)

// A Builder gathers the answers for a module's addresses. The same calls give the
// same bytes. The zero value is ready to use.
type Builder struct {
	lines, symbols   rowList
	functions, files nameList
	// scopes are known by their positions plus one until they are encoded, and their
	// functions and files by the order in which they came.
	scopes list[scope]
	// known has the scopes of the current function. Other functions seldom share them.
	known map[scope]uint32
	// chain is the frames of the last range, outermost first. The next range usually
	// has the same ones but for the innermost, so they need not be looked up.
	chain []link

	lastSymbol   scope
	lastSymbolID uint32
}

// A link is a frame with its scope.
type link struct {
	frame Frame
	scope uint32
}

// Add gives the addresses [start, end) their frames, innermost first. Ranges must
// come in order, and must not overlap. No Function may change afterwards.
func (b *Builder) Add(start, end uint64, frames []Frame) {
	b.lines.add(start, end, b.scopeOf(frames), frames[0].position())
}

// AddSymbol is Add for the answers of LookupSymbol. The frame must have a Function.
func (b *Builder) AddSymbol(start, end uint64, f Frame) {
	s := scope{start: f.Start, file: b.fileOf(&f)}
	if fn := f.Function; fn.Verbatim {
		s.function = b.functions.internSymbol(name{symbol: fn.Symbol, linkage: fn.Linkage, source: fn.Source, verbatim: true})
	} else {
		s.function = b.functions.internSymbol(name{symbol: fn.Symbol})
	}
	if s != b.lastSymbol {
		b.lastSymbol, b.lastSymbolID = s, b.scopes.add(s)
	}
	b.symbols.add(start, end, b.lastSymbolID, position{})
}

// AddAddress makes a name stand for an address, unless it has one already. Call it
// after Add and AddSymbol: the order of the names then makes no difference to the bytes.
func (b *Builder) AddAddress(symbol string, addr uint64) {
	if symbol == "" {
		return
	}
	id := b.functions.firstOf[symbol]
	if id == 0 {
		id = b.functions.intern(name{symbol: symbol})
	}
	entry := b.functions.entries.at(id)
	if !entry.hasAddress {
		entry.address, entry.hasAddress = addr, true
	}
}

func (f *Frame) position() position { return position{f.Line, f.Column, f.Discriminator} }

// scopeOf returns the scope of the innermost frame.
func (b *Builder) scopeOf(frames []Frame) uint32 {
	var parent uint32
	var call position
	sameCallers := true
	for depth := range frames {
		f := &frames[len(frames)-1-depth]
		if depth == len(b.chain) {
			b.chain = append(b.chain, link{})
			sameCallers = false
		}
		last := &b.chain[depth]
		sameScope := sameCallers && last.frame.Function == f.Function && last.frame.File == f.File && last.frame.Start == f.Start
		if !sameScope {
			last.scope = b.internScope(f, parent, call)
		}
		sameCallers = sameScope && last.frame.position() == f.position()
		last.frame = *f
		parent, call = last.scope, f.position()
	}
	b.chain = b.chain[:len(frames)]
	return parent
}

func (b *Builder) internScope(f *Frame, parent uint32, call position) uint32 {
	s := scope{parent: parent, call: call, file: b.fileOf(f)}
	if fn := f.Function; fn != nil {
		s.function = b.functions.intern(name{fn.Symbol, fn.Linkage, fn.Source, fn.Line, fn.Verbatim})
	}
	if parent == 0 {
		s.start = f.Start
		if b.known == nil || f.Start != b.chain[0].frame.Start {
			b.forgetScopes()
		}
	}
	id := b.known[s]
	if id == 0 {
		id = b.scopes.add(s)
		b.known[s] = id
	}
	return id
}

func (b *Builder) fileOf(f *Frame) uint32 {
	if f.File == "" {
		return 0
	}
	return b.files.intern(name{symbol: f.File})
}

// forgetScopes drops a map that has grown, since clearing it would cost each small
// function that follows as much as the largest.
func (b *Builder) forgetScopes() {
	const worthKeeping = 256
	if b.known == nil || len(b.known) > worthKeeping {
		b.known = map[scope]uint32{}
	}
	clear(b.known)
}

// A rowList is the rows of one map, before they are encoded.
type rowList struct {
	rows       list[row]
	start, end uint64 // of the code that they cover
}

func (l *rowList) add(start, end uint64, scope uint32, at position) {
	switch {
	case l.rows.count == 0:
		l.start = start
	case start > l.end:
		l.rows.add(row{length: start - l.end})
	default:
		if last := l.rows.at(l.rows.count); last.scope == scope && last.position == at {
			last.length += end - start
			l.end = end
			return
		}
	}
	l.rows.add(row{end - start, scope, at})
	l.end = end
}

// A nameList is the distinct names of one table, before they are sorted.
type nameList struct {
	entries list[nameEntry]
	// Most symbols have one name, and hashing the symbol alone is faster.
	firstOf map[string]uint32
	others  map[name]uint32
}

type nameEntry struct {
	name
	hasAddress bool
	address    uint64
}

func (l *nameList) intern(n name) uint32 {
	if l.firstOf == nil {
		l.firstOf, l.others = map[string]uint32{}, map[name]uint32{}
	}
	id := l.firstOf[n.symbol]
	if id == 0 {
		id = l.entries.add(nameEntry{name: n})
		l.firstOf[n.symbol] = id
	} else if l.entries.at(id).name != n {
		id = l.others[n]
		if id == 0 {
			id = l.entries.add(nameEntry{name: n})
			l.others[n] = id
		}
	}
	return id
}

// internSymbol is intern for a reader that sets symbolsOnly, and so can share a
// record that says more.
func (l *nameList) internSymbol(n name) uint32 {
	if id := l.firstOf[n.symbol]; id != 0 {
		first := l.entries.at(id).name
		first.line = 0
		if first == n || (!first.verbatim && !n.verbatim) {
			return id
		}
	}
	return l.intern(n)
}

// sorted returns the ids in the order of their symbols.
func (l *nameList) sorted() []uint32 {
	type key struct {
		symbol string
		id     uint32
	}
	keys := make([]key, l.entries.count)
	for i := range keys {
		id := uint32(i + 1)
		keys[i] = key{l.entries.at(id).symbol, id}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if order := strings.Compare(a.symbol, b.symbol); order != 0 {
			return order
		}
		return int(a.id) - int(b.id)
	})
	ids := make([]uint32, len(keys))
	for i, k := range keys {
		ids[i] = k.id
	}
	return ids
}

// A list grows by pages. A slice of millions of rows would be copied as it grew,
// and would leave several times its size as garbage. Its ids count from 1.
type list[T any] struct {
	pages []*[listPageSize]T
	count uint32
}

const listPageSize = 1024

func (l *list[T]) add(v T) (id uint32) {
	if l.count%listPageSize == 0 {
		l.pages = append(l.pages, new([listPageSize]T))
	}
	l.count++
	*l.at(l.count) = v
	return l.count
}

func (l *list[T]) at(id uint32) *T { return &l.pages[(id-1)/listPageSize][(id-1)%listPageSize] }
