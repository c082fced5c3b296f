package textsyms

import (
	"cmp"
	"io"
	"slices"
	"sort"
	"strings"

	"example.com/unspool/internal/base/rangemap"
	"example.com/unspool/internal/base/textio"
)

// A PerfMap is the functions that a JIT compiler has listed. It is immutable.
type PerfMap struct {
	spans []rangemap.Entry[Symbol] // sorted by address, with no overlaps
}

// Lookup returns the symbol that covers addr.
func (l *PerfMap) Lookup(addr uint64) (Symbol, bool) {
	i := sort.Search(len(l.spans), func(i int) bool { return l.spans[i].End > addr })
	if i == len(l.spans) || l.spans[i].Start > addr {
		return Symbol{}, false
	}
	return *l.spans[i].Value, true
}

// ContainsFunc reports whether any symbol satisfies f.
func (l *PerfMap) ContainsFunc(f func(Symbol) bool) bool {
	return slices.ContainsFunc(l.spans, func(e rangemap.Entry[Symbol]) bool { return f(*e.Value) })
}

// ReadPerfMap reads lines of "START SIZE NAME". Where two overlap the later one
// holds, as a compiler reuses memory. With an error, it returns what it could read.
func ReadPerfMap(r io.Reader) (*PerfMap, error) {
	var symbols []Symbol
	var names arena
	err := eachLine(r, "START SIZE NAME", func(line []byte) bool {
		first, rest := textio.Field(line)
		second, name := textio.Field(rest)
		start, okStart := textio.ParseHex(first)
		size, okSize := textio.ParseHex(second)
		wraps := start+size < start
		if !okStart || !okSize || len(name) == 0 || wraps {
			return false
		}
		symbols = append(symbols, Symbol{Start: start, End: start + size, Name: names.add(name)})
		return true
	})
	return &PerfMap{laterWins(symbols)}, err
}

// laterWins returns what is left of each symbol when they are laid down in order.
func laterWins(symbols []Symbol) []rangemap.Entry[Symbol] {
	order := make([]int, 0, len(symbols))
	for i, s := range symbols {
		if s.Start < s.End {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(symbols[a].Start, symbols[b].Start) })
	spans := make([]rangemap.Entry[Symbol], 0, len(order))
	for len(order) > 0 {
		// Take the next run of symbols that overlap one another: usually one.
		n := 1
		end := symbols[order[0]].End
		for n < len(order) && symbols[order[n]].Start < end {
			end = max(end, symbols[order[n]].End)
			n++
		}
		if n == 1 {
			spans = append(spans, span(&symbols[order[0]]))
		} else {
			// Lay the run down in the order of its lines.
			var run rangemap.Map[Symbol]
			slices.Sort(order[:n])
			for _, i := range order[:n] {
				run = run.With(span(&symbols[i]))
			}
			for e := range run.All() {
				spans = append(spans, *e)
			}
		}
		order = order[n:]
	}
	return spans
}

func span(s *Symbol) rangemap.Entry[Symbol] {
	return rangemap.Entry[Symbol]{Start: s.Start, End: s.End, Value: s}
}

// An arena makes strings without an allocation for each.
type arena struct{ chunk strings.Builder }

func (a *arena) add(b []byte) string {
	const chunkSize = 16 << 10
	if a.chunk.Cap()-a.chunk.Len() < len(b) {
		a.chunk.Reset()
		a.chunk.Grow(max(len(b), chunkSize))
	}
	a.chunk.Write(b)
	return a.chunk.String()[a.chunk.Len()-len(b):]
}
