package textsyms

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"example.com/unspool/internal/base/textio"
)

// ErrHidden reports a kallsyms that was read without the right to see addresses.
var ErrHidden = errors.New("every address is zero: kernel.kptr_restrict (or kernel.perf_event_paranoid) hides them from whoever read it")

const (
	maxKallsymsSize = 1 << 30
	// lastSymbolSize is how far a symbol is taken to reach when nothing of its own
	// module follows it.
	lastSymbolSize = 4096
)

// Kallsyms are the symbols of a kernel. There are over 100,000 and a profile
// needs a few hundred, so only addresses are decoded beforehand. It is immutable.
type Kallsyms struct {
	text []byte
	rows []row // by address
}

// A row is an address, and where the rest of its line is in the text.
type row struct {
	addr       uint64
	start, end uint32
}

// ReadKallsyms reads lines of "ADDRESS TYPE NAME [MODULE]", as /proc/kallsyms
// and System.map have them. With an error, it returns what it could read.
func ReadKallsyms(r io.Reader) (*Kallsyms, error) {
	k := new(Kallsyms)
	if f, ok := r.(fs.File); ok {
		if info, err := f.Stat(); err == nil && info.Size() <= maxKallsymsSize {
			const usualLineLength = 36
			k.text = make([]byte, 0, info.Size())
			k.rows = make([]row, 0, info.Size()/usualLineLength)
		}
	}
	err := eachLine(io.LimitReader(r, maxKallsymsSize), "ADDRESS TYPE NAME", k.add)
	pastLimit, _ := r.Read(make([]byte, 1))
	if err == nil && pastLimit > 0 {
		err = fmt.Errorf("longer than the limit of %d bytes", maxKallsymsSize)
	}
	byAddr := func(a, b row) int { return cmp.Compare(a.addr, b.addr) }
	if !slices.IsSortedFunc(k.rows, byAddr) { // modules come last, in any order
		slices.SortFunc(k.rows, func(a, b row) int { return cmp.Or(byAddr(a, b), cmp.Compare(a.start, b.start)) })
	}
	if n := len(k.rows); n > 0 && k.rows[n-1].addr == 0 {
		return new(Kallsyms), ErrHidden
	}
	if len(k.rows) == 0 && err == nil {
		// Files in /proc have the size 0, and some tools that copy files believe it.
		err = errors.New("it is empty: copy /proc/kallsyms with cat")
	}
	return k, err
}

// add takes in one line, and reports whether it is well formed.
func (k *Kallsyms) add(line []byte) bool {
	first, rest := textio.Field(line)
	kind, name := textio.Field(rest)
	addr, ok := textio.ParseHex(first)
	if !ok || len(kind) != 1 || len(name) == 0 {
		return false
	}
	// Mapping symbols ($x) and local labels stand inside functions, and would cut them short.
	insideFunction := name[0] == '$' || bytes.HasPrefix(name, []byte(".L"))
	if !insideFunction {
		k.rows = append(k.rows, row{addr: addr, start: uint32(len(k.text)), end: uint32(len(k.text) + len(rest))})
		k.text = append(k.text, rest...)
	}
	return true
}

// decode returns the type letter and the symbol of r, without its end. The
// strings point into k.text, which never changes.
func (k *Kallsyms) decode(r row) (kind byte, s Symbol) {
	name, module := textio.Field(k.text[r.start+1 : r.end])
	module = bytes.Trim(module, "[]")
	return k.text[r.start], Symbol{
		Start:  r.addr,
		Name:   unsafe.String(unsafe.SliceData(name), len(name)),
		Module: unsafe.String(unsafe.SliceData(module), len(module)),
	}
}

// Find returns the address of a name, in time linear in the number of symbols.
func (k *Kallsyms) Find(name string) (uint64, bool) {
	for _, r := range k.rows {
		// A symbol of the kernel proper ends its line, so most need no decoding.
		endsInName := int(r.end-r.start) > len(name) && string(k.text[int(r.end)-len(name):r.end]) == name
		if endsInName {
			if _, s := k.decode(r); s.Name == name {
				return r.addr, true
			}
		}
	}
	return 0, false
}

// maxAliases limits the names of one address that are compared.
const maxAliases = 64

// Lookup returns the function that covers addr. Each ends where the next symbol begins.
func (k *Kallsyms) Lookup(addr uint64) (Symbol, bool) {
	next := sort.Search(len(k.rows), func(i int) bool { return k.rows[i].addr > addr })
	best, ok := k.bestAlias(next - 1)
	best.End = best.Start + min(lastSymbolSize, math.MaxUint64-best.Start)
	if ok && next < len(k.rows) {
		// Other code may lie in the gap between two modules.
		_, following := k.decode(k.rows[next])
		if following.Module == best.Module || following.Start < best.End {
			best.End = following.Start
		}
	}
	return best, ok && addr < best.End
}

// bestAlias returns the best name of a function among the rows that end at last
// and share its address. Of two that rank alike, the one listed first wins.
func (k *Kallsyms) bestAlias(last int) (best Symbol, ok bool) {
	bestRank := rankSectionStart
	first := max(last+1-maxAliases, 0)
	for i := last; i >= first && k.rows[i].addr == k.rows[last].addr; i-- {
		kind, s := k.decode(k.rows[i])
		if r := rank(kind, s.Name); r >= bestRank {
			best, bestRank = s, r
			ok = true
		}
	}
	return best, ok
}

// The lowest ranks. Every real function ranks above them.
const (
	rankNoFunction   = 0
	rankSectionStart = 1
)

// rank orders the names of one address, the best highest. Fewer leading
// underscores count most, and then global (T) over local (t) over weak (W, w).
func rank(kind byte, name string) int {
	const maxUnderscores = 7
	underscores := min(len(name)-len(strings.TrimLeft(name, "_")), maxUnderscores)
	score := 4 * (maxUnderscores + 1 - underscores)
	isCode := kind == 'T' || kind == 't' || kind == 'W' || kind == 'w'
	switch {
	case !isCode || isSectionEnd(name):
		return rankNoFunction
	case isSectionStart(name):
		return rankSectionStart
	case kind == 'T':
		return score + 2
	case kind == 't':
		return score + 1
	}
	return score
}

// isSectionStart and isSectionEnd know the labels that the kernel's linker script
// puts around each part of its code, such as __sched_text_start.
func isSectionStart(name string) bool {
	if name == "_text" || name == "_stext" || name == "_sinittext" {
		return true
	}
	return strings.HasPrefix(name, "_") && strings.HasSuffix(name, "_text_start")
}

func isSectionEnd(name string) bool {
	if name == "_etext" || name == "_einittext" {
		return true
	}
	return strings.HasPrefix(name, "_") && strings.HasSuffix(name, "_text_end")
}
