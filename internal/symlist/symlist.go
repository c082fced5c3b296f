// Package symlist reads symbols that are listed as text: a JIT compiler's perf
// map, and the kernel's kallsyms.
package symlist

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"example.com/unspool/internal/rangemap"
	"example.com/unspool/internal/text"
	"example.com/unspool/sourceline"
)

// maxSymbols limits the lines of one list.
const maxSymbols = 1 << 24

// A Symbol names the code at [Start, End).
type Symbol struct {
	Start, End uint64
	Name       string
	Module     string // the kernel module, if any
}

// Location returns the location of addr, which lies in s.
func (s *Symbol) Location(addr uint64) sourceline.Location {
	return sourceline.Location{Function: s.Name, Linkage: s.Name, Offset: addr - s.Start}
}

// A List is immutable. The zero List is empty.
type List struct {
	symbols []Symbol
	spans   []rangemap.Entry[Symbol] // by address, and apart
}

// Lookup returns the symbol that covers addr, or nil.
func (l *List) Lookup(addr uint64) *Symbol {
	i := sort.Search(len(l.spans), func(i int) bool { return l.spans[i].End > addr })
	if i == len(l.spans) || l.spans[i].Start > addr {
		return nil
	}
	return l.spans[i].Value
}

// Find returns the address of a name, in time linear in the list's length.
func (l *List) Find(name string) (uint64, bool) {
	i := slices.IndexFunc(l.symbols, func(s Symbol) bool { return s.Name == name })
	if i < 0 {
		return 0, false
	}
	return l.symbols[i].Start, true
}

// ReadPerfMap reads lines of "START SIZE NAME". Where two overlap the later one
// holds, as a compiler reuses memory. With an error, it returns what it could read.
func ReadPerfMap(r io.Reader) (*List, error) {
	var l List
	var names arena
	err := eachLine(r, "START SIZE NAME", func(line []byte) bool {
		first, rest := text.Field(line)
		second, name := text.Field(rest)
		start, okStart := text.ParseHex(first)
		size, okSize := text.ParseHex(second)
		if !okStart || !okSize || len(name) == 0 || start+size < start {
			return false
		}
		l.symbols = append(l.symbols, Symbol{Start: start, End: start + size, Name: names.add(name)})
		return true
	})
	l.spans = laterWins(l.symbols)
	return &l, err
}

// eachLine gives every line to parse, and reports the first that it refuses. A
// last line may be unfinished because its writer still runs.
func eachLine(r io.Reader, form string, parse func(line []byte) bool) (bad error) {
	for line, err := range text.Lines(r, text.MaxLine) {
		switch {
		case err != nil:
			return err
		case line.Number > maxSymbols:
			return fmt.Errorf("more than the limit of %d lines", maxSymbols)
		case !parse(line.Text) && bad == nil && (!line.Unfinished || line.Number == 1):
			bad = fmt.Errorf("line %d: want %s, found %.60q", line.Number, form, line.Text)
		}
	}
	return bad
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
		for end := symbols[order[0]].End; n < len(order) && symbols[order[n]].Start < end; n++ {
			end = max(end, symbols[order[n]].End)
		}
		if n == 1 {
			spans = append(spans, symbols[order[0]].span())
		} else {
			var run rangemap.Map[Symbol]
			slices.Sort(order[:n])
			for _, i := range order[:n] {
				run = run.With(symbols[i].span())
			}
			for e := range run.All() {
				spans = append(spans, *e)
			}
		}
		order = order[n:]
	}
	return spans
}

func (s *Symbol) span() rangemap.Entry[Symbol] {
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
