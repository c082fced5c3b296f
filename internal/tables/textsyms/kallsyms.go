package textsyms

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
			const usualLine = 36
			k.text, k.rows = make([]byte, 0, info.Size()), make([]row, 0, info.Size()/usualLine)
		}
	}
	err := eachLine(io.LimitReader(r, maxKallsymsSize), "ADDRESS TYPE NAME", k.add)
	if extra, _ := r.Read(make([]byte, 1)); err == nil && extra > 0 {
		err = fmt.Errorf("longer than the limit of %d bytes", maxKallsymsSize)
	}
	byAddr := func(a, b row) int { return cmp.Compare(a.addr, b.addr) }
	if !slices.IsSortedFunc(k.rows, byAddr) { // modules come last, in any order
		slices.SortFunc(k.rows, func(a, b row) int { return cmp.Or(byAddr(a, b), cmp.Compare(a.start, b.start)) })
	}
	if n := len(k.rows); n > 0 && k.rows[n-1].addr == 0 {
		return new(Kallsyms), ErrHidden
	}
	if len(k.rows) == 0 && err == nil { // /proc gives its files the size 0, and some tools believe it
		err = errors.New("it is empty: copy /proc/kallsyms with cat")
	}
	return k, err
}

func (k *Kallsyms) add(line []byte) bool {
	first, rest := textio.Field(line)
	kind, name := textio.Field(rest)
	addr, ok := textio.ParseHex(first)
	if !ok || len(kind) != 1 || len(name) == 0 {
		return false
	}
	// Mapping symbols and labels stand inside functions.
	if name[0] != '$' && !bytes.HasPrefix(name, []byte(".L")) {
		k.rows = append(k.rows, row{addr, uint32(len(k.text)), uint32(len(k.text) + len(rest))})
		k.text = append(k.text, rest...)
	}
	return true
}

func (k *Kallsyms) decode(r row) (kind byte, s Symbol) {
	name, module := textio.Field(k.text[r.start+1 : r.end])
	module = bytes.Trim(module, "[]")
	return k.text[r.start], Symbol{
		Start: r.addr, Name: unsafe.String(unsafe.SliceData(name), len(name)), Module: unsafe.String(unsafe.SliceData(module), len(module)),
	}
}

// Find returns the address of a name, in time linear in the number of symbols.
func (k *Kallsyms) Find(name string) (uint64, bool) {
	for _, r := range k.rows {
		// A symbol of the kernel proper ends its line.
		if int(r.end-r.start) > len(name) && string(k.text[int(r.end)-len(name):r.end]) == name {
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
func (k *Kallsyms) Lookup(addr uint64) (best Symbol, ok bool) {
	next := sort.Search(len(k.rows), func(i int) bool { return k.rows[i].addr > addr })
	bestRank := 1
	for i := next - 1; i >= max(next-maxAliases, 0) && k.rows[i].addr == k.rows[next-1].addr; i-- {
		if kind, s := k.decode(k.rows[i]); rank(kind, s.Name) >= bestRank {
			best, bestRank, ok = s, rank(kind, s.Name), true
		}
	}
	best.End = best.Start + min(lastSymbolSize, ^best.Start)
	if ok && next < len(k.rows) {
		if _, s := k.decode(k.rows[next]); s.Module == best.Module || s.Start < best.End {
			best.End = s.Start
		}
	}
	return best, ok && addr < best.End
}

// rank orders the names of one address: more is better, and 0 is no function.
// The linker script puts labels around each part of the kernel's code.
func rank(kind byte, name string) int {
	const maxUnderscores = 7
	underscores := min(len(name)-len(strings.TrimLeft(name, "_")), maxUnderscores)
	score := 4 * (maxUnderscores + 1 - underscores)
	switch {
	case kind|0x20 != 't' && kind|0x20 != 'w':
		return 0
	case name == "_etext" || name == "_einittext" || underscores > 0 && strings.HasSuffix(name, "_text_end"):
		return 0
	case name == "_text" || name == "_stext" || name == "_sinittext" || underscores > 0 && strings.HasSuffix(name, "_text_start"):
		return 1
	case kind == 'T':
		return score + 2
	case kind == 't':
		return score + 1
	}
	return score
}
