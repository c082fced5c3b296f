package symlist

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"example.com/unspool/internal/rangemap"
	"example.com/unspool/internal/text"
)

// ErrHidden reports a kallsyms that was read without the right to see addresses.
var ErrHidden = errors.New("every address is zero: kernel.kptr_restrict (or kernel.perf_event_paranoid) hides them from whoever read it")

// lastSymbolSize is how far a symbol is taken to reach when nothing of its own
// module follows it.
const lastSymbolSize = 4096

// ReadKallsyms reads lines of "ADDRESS TYPE NAME [MODULE]", as /proc/kallsyms
// and System.map have them. With an error, it returns what it could read.
func ReadKallsyms(r io.Reader) (*List, error) {
	var l List
	var names arena
	module, visible := "", false
	err := eachLine(r, "ADDRESS TYPE NAME", func(line []byte) bool {
		first, rest := text.Field(line)
		kind, rest := text.Field(rest)
		name, rest := text.Field(rest)
		addr, ok := text.ParseHex(first)
		if !ok || len(kind) != 1 || len(name) == 0 {
			return false
		}
		if name[0] == '$' || bytes.HasPrefix(name, []byte(".L")) {
			return true // a mapping symbol or a label, inside a function
		}
		if tag := bytes.Trim(rest, "[]"); string(tag) != module {
			module = string(tag)
		}
		// Until sizes are known, End-Start holds the rank.
		l.symbols = append(l.symbols, Symbol{Start: addr, End: addr + rank(kind[0], name), Name: names.add(name), Module: module})
		visible = visible || addr != 0
		return true
	})
	if !visible && len(l.symbols) > 0 {
		return new(List), ErrHidden
	}
	l.spans = sizeByNext(l.symbols)
	return &l, err
}

// rank orders the names of one address: more is better, and 0 is no function.
func rank(kind byte, name []byte) uint64 {
	if kind|0x20 != 't' && kind|0x20 != 'w' || isEndMarker(name) {
		return 0
	}
	const maxUnderscores = 7
	score := 4 * uint64(maxUnderscores+1-min(len(name)-len(bytes.TrimLeft(name, "_")), maxUnderscores))
	switch {
	case isStartMarker(name):
		return 1
	case kind == 'T':
		return score + 2
	case kind == 't':
		return score + 1
	}
	return score
}

// The linker script puts labels around each part of the kernel's code.

func isStartMarker(name []byte) bool {
	return name[0] == '_' && (slices.Contains([]string{"_text", "_stext", "_sinittext"}, string(name)) || bytes.HasSuffix(name, []byte("_text_start")))
}

func isEndMarker(name []byte) bool {
	return name[0] == '_' && (string(name) == "_etext" || string(name) == "_einittext" || bytes.HasSuffix(name, []byte("_text_end")))
}

// sizeByNext sorts symbols, ends each where the next begins, and returns the
// best function at each address.
func sizeByNext(symbols []Symbol) []rangemap.Entry[Symbol] {
	byStart := func(a, b Symbol) int { return cmp.Compare(a.Start, b.Start) }
	if !slices.IsSortedFunc(symbols, byStart) {
		slices.SortStableFunc(symbols, byStart)
	}
	spans := make([]rangemap.Entry[Symbol], 0, len(symbols))
	for i := 0; i < len(symbols); {
		best := &symbols[i]
		for ; i < len(symbols) && symbols[i].Start == best.Start; i++ {
			if s := &symbols[i]; s.End-s.Start > best.End-best.Start {
				best = s
			}
		}
		if best.End == best.Start {
			continue
		}
		best.End = best.Start + min(lastSymbolSize, ^best.Start)
		if i < len(symbols) && (symbols[i].Module == best.Module || symbols[i].Start < best.End) {
			best.End = symbols[i].Start
		}
		spans = append(spans, best.span())
	}
	return spans
}
