package dwarf

import (
	"cmp"
	"slices"
	"unsafe"
)

// CallSites lists the calls that the code of one function makes (3.4), with those
// of the functions that are inlined into it. It must not be changed.
type CallSites struct {
	Entry uint64     // where the function is entered, whichever of its ranges was asked about
	Sites []CallSite // by PC
	// HasAllTailCalls says that the compiler has vouched that no tail call is left out.
	HasAllTailCalls bool
}

// A CallSite is a DW_TAG_call_site, or the DW_TAG_GNU_call_site of DWARF 4.
type CallSite struct {
	// PC is just past the instruction or, if AtCall is set, its start. GCC gives the
	// former for every call, and clang the latter for a tail call.
	PC     uint64
	AtCall bool
	IsTail bool
	// Callee is the symbol of what is called, or empty for a call through a pointer.
	Callee string
	// Target is its address, if the entry that the site refers to has one.
	Target uint64
}

// CallSites returns the calls of the function that holds addr. It returns nil if no
// function does, or if its entries are damaged.
func (t *Table) CallSites(addr uint64) *CallSites {
	if addr < t.opts.CodeStart {
		return nil
	}
	code, _ := t.codeAt(addr) // Lookup reports the damage.
	if code == nil {
		return nil
	}
	r, _ := code.rangeAt(addr)
	if r == nil {
		return nil
	}
	code.mu.Lock()
	defer code.mu.Unlock()
	sites, known := code.sites[r.offset]
	if !known {
		if code.sites == nil {
			code.sites = map[uint32]*CallSites{}
		}
		sites = code.entries.readCallSites(r.offset)
		code.sites[r.offset] = sites
		t.charge(mapEntrySize)
	}
	return sites
}

// readCallSites reads the function whose entry is at offset.
func (u *unit) readCallSites(offset uint32) *CallSites {
	var e entry
	w := u.enter(offset, &e)
	calls := &CallSites{Entry: u.entryAddress(&e), HasAllTailCalls: e.isSet(atCallAllTailCalls)}
	size := 0
	nestedDepth := 0 // of the nested function that the walk is in, whose calls are its own
	for w.next(kindCallSite | kindSubprogram) {
		if w.minDepth <= nestedDepth {
			nestedDepth = 0
		}
		if nestedDepth == 0 && w.abbrev.kind&kindSubprogram != 0 {
			nestedDepth = w.depth
		}
		if nestedDepth != 0 {
			w.skip()
			continue
		}
		if !w.read(&e) {
			break
		}
		site, ok := u.callSiteOf(&e)
		if ok {
			calls.Sites = append(calls.Sites, site)
			size += len(site.Callee)
			w.err = u.file.table.countWork(len(site.Callee))
		} else if site.IsTail {
			calls.HasAllTailCalls = false
		}
	}
	if cmp.Or(w.err, u.file.table.countWork(w.pos-int(offset))) != nil || calls.Entry == 0 {
		return nil
	}
	slices.SortStableFunc(calls.Sites, func(a, b CallSite) int { return cmp.Compare(a.PC, b.PC) })
	u.file.table.charge(int(unsafe.Sizeof(*calls)) + sizeOf(calls.Sites) + size)
	return calls
}

// isSet reports whether the flag a is true. DW_FORM_flag_present has no value.
func (e *entry) isSet(a attribute) bool {
	return e.has(a) && (e.values[a].class != classConstant || e.values[a].n != 0)
}

// entryAddress returns the start of the first range of a function, or 0. Compilers
// list the hot part before the cold one.
func (u *unit) entryAddress(e *entry) uint64 {
	var room [2]span
	spans, err := u.appendSpans(room[:0], e, 0)
	if err != nil || len(spans) == 0 {
		return 0
	}
	return spans[0].start
}

// callSiteOf is not ok if the entry does not say where the call is.
func (u *unit) callSiteOf(e *entry) (site CallSite, ok bool) {
	site.IsTail = e.isSet(atCallTailCall)
	where := atLowPC
	if !e.has(where) {
		where, site.AtCall = atCallPC, true
	}
	if !e.has(where) {
		return site, false
	}
	var err error
	site.PC, err = u.address(e.values[where])
	if err != nil {
		return site, false
	}
	if !e.has(atAbstractOrigin) {
		return site, true
	}
	// An origin that cannot be read leaves the callee unknown, as a pointer does.
	origin, err := u.follow(e.values[atAbstractOrigin])
	if err != nil {
		return site, true
	}
	d, err := describe(origin)
	if err != nil || origin.read(e) != nil || e.tag != tagSubprogram {
		return site, true
	}
	site.Callee = cmp.Or(string(d.linkage), string(d.name))
	site.Target = origin.unit.entryAddress(e)
	return site, true
}
