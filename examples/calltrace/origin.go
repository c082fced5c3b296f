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
	stem string
	cost
	durations histogram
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
	inlined      bool
}

// An index resolves each distinct entry once.
type index struct {
	resolve   func(addr uint64) []symbol.Location
	origins   map[[3]uint64]*origin
	functions map[uint64]*function
	sites     map[siteKey]*callSite
}

type siteKey struct {
	caller place
	callee *function
}

func newIndex(resolve func(addr uint64) []symbol.Location) *index {
	return &index{resolve, map[[3]uint64]*origin{}, map[uint64]*function{}, map[siteKey]*callSite{}}
}

func (x *index) origin(e event) (*origin, error) {
	key := [3]uint64{e.function, e.site, e.pc}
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
	caller := place{site[0].Function, site[0].File, site[0].Line}
	if len(hook) > 1 {
		o.inlined, caller = true, place{hook[1].Function, hook[1].File, hook[1].Line}
	} else if o.host != "" && o.host != o.function.stem {
		o.inlined, caller = true, place{Function: hook[0].Function}
	}
	at := siteKey{caller, o.function}
	if x.sites[at] == nil {
		x.sites[at] = &callSite{caller: caller, callee: o.function}
	}
	o.site, x.origins[key] = x.sites[at], o
	return o, nil
}

func (x *index) function(addr uint64) *function {
	if x.functions[addr] == nil {
		chain := x.resolve(addr)
		l := chain[len(chain)-1]
		x.functions[addr] = &function{place: place{l.Function, l.File, cmp.Or(l.StartLine, l.Line)}, addr: addr, stem: stemOf(chain)}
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
