package main

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"example.com/unspool/symbol"
)

// maxOrigins bounds the distinct ways of entering a function in one trace.
const maxOrigins = 1 << 22

// A place is a line in a function. File and Line are empty without -g.
type place struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
}

func placeOf(l symbol.Location) place { return place{l.Function, l.File, l.Line} }

func (p place) String() string {
	if p.File == "" {
		return p.Function
	}
	return fmt.Sprintf("%s (%s:%d)", p.Function, path.Base(p.File), p.Line)
}

// A function is an instrumented function with what its calls cost.
type function struct {
	place
	addr uint64
	stem string // see stemOf
	cost
	durations                   histogram
	selfCounts, inclusiveCounts counts
}

// A callSite is a line that calls a function, with what those calls cost.
type callSite struct {
	caller place
	callee *function
	cost
}

// An origin is what the addresses of an entry event mean.
type origin struct {
	function *function
	site     *callSite
	// host is the machine function that called the hook, and caller the one
	// that it returns to. Each is a stem, or "" if unknown.
	host, caller string
	inlined      bool // function was inlined into host
}

// An index resolves each distinct entry once.
type index struct {
	resolve   func(addr uint64) []symbol.Location
	origins   map[originKey]*origin
	functions map[uint64]*function
	sites     map[siteKey]*callSite
}

// An originKey is the addresses of an entry event.
type originKey struct{ function, site, pc uint64 }

type siteKey struct {
	caller place
	callee *function
}

func newIndex(resolve func(addr uint64) []symbol.Location) *index {
	return &index{
		resolve:   resolve,
		origins:   map[originKey]*origin{},
		functions: map[uint64]*function{},
		sites:     map[siteKey]*callSite{},
	}
}

func (x *index) origin(e event) (*origin, error) {
	key := originKey{e.function, e.site, e.pc}
	if o := x.origins[key]; o != nil {
		return o, nil
	}
	if len(x.origins) == maxOrigins {
		return nil, fmt.Errorf("more call sites than the limit of %d", maxOrigins)
	}
	// Both are return addresses: the call is the byte before.
	hook, site := x.resolve(e.pc-1), x.resolve(e.site-1)
	o := &origin{function: x.function(e.function), host: stemOf(hook), caller: stemOf(site)}

	// An inlined function passes the hook the return address of its host. Its
	// own call site is in the inline chain at the hook.
	var caller place
	switch {
	case len(hook) > 1:
		o.inlined = true
		caller = placeOf(hook[1])
	case o.host != "" && o.host != o.function.stem:
		// Without -g there is no chain, and only the host's name shows the inlining.
		o.inlined = true
		caller = place{Function: hook[0].Function}
	default:
		caller = placeOf(site[0])
	}
	o.site = x.callSite(caller, o.function)
	x.origins[key] = o
	return o, nil
}

func (x *index) callSite(caller place, callee *function) *callSite {
	key := siteKey{caller, callee}
	if x.sites[key] == nil {
		x.sites[key] = &callSite{caller: caller, callee: callee}
	}
	return x.sites[key]
}

func (x *index) function(addr uint64) *function {
	if x.functions[addr] == nil {
		chain := x.resolve(addr)
		outermost := chain[len(chain)-1]
		start := place{outermost.Function, outermost.File, cmp.Or(outermost.StartLine, outermost.Line)}
		x.functions[addr] = &function{place: start, addr: addr, stem: stemOf(chain)}
	}
	return x.functions[addr]
}

// stemOf returns the symbol of the machine function of an inline chain, or "".
// The pieces and copies that a compiler makes, such as "f.cold" and
// "f.constprop.0", have the stem of f.
func stemOf(chain []symbol.Location) string {
	stem, _, _ := strings.Cut(strings.TrimSuffix(chain[len(chain)-1].Linkage, "@plt"), ".")
	return stem
}
