package codeflow

import "strings"

// The index of a large program takes long to build, and one kind of unit can do
// without it. A compiler that moves a part of a function far away gives it a name
// with a suffix, such as f.cold. Any other function with a symbol that is entered
// with a frame was written in assembly or generated, as V8's bytecode handlers are,
// and the code that jumps to it is its neighbour.

const (
	// largeProgram is the size of code above which a neighbourhood stands in for the whole.
	largeProgram = 4 << 20
	// A neighbourhood is an aligned block of code, with a margin on either side.
	neighbourhoodSize   = 64 << 10
	neighbourhoodMargin = 16 << 10
)

// mayBeSplitPart reports whether a symbol could name a part that a compiler has
// split from its function. No identifier has a dot.
func mayBeSplitPart(symbol string) bool { return strings.Contains(symbol, ".") }

// indexFor returns the index in which to look for the calls and jumps into a unit.
// It does not depend on which indexes have been built, so neither do the answers.
func (a *Analyzer) indexFor(b Bounds) *index {
	text, _ := a.textAt(b.Start)
	if !b.Unsplit || len(text.Code) <= largeProgram {
		return a.indexed()
	}
	first := b.Start &^ (neighbourhoodSize - 1)
	last := (b.End - 1) &^ (neighbourhoodSize - 1)
	around := Bounds{Start: first - min(first, neighbourhoodMargin), End: last + neighbourhoodSize + neighbourhoodMargin}
	around = around.within(text.Addr, text.end())
	if around.End < b.End { // the sum has wrapped around
		around.End = text.end()
	}
	x := a.neighbourhoods[around]
	if x == nil {
		x = a.newIndex([]Text{{Addr: around.Start, Code: text.Code[around.Start-text.Addr : around.End-text.Addr]}})
		a.neighbourhoods[around] = x
	}
	return x
}
