package unwind

import (
	"fmt"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/machine"
)

// A site is an address whose rule is wanted, with the code around it.
type site struct {
	arch  machine.Arch
	pc    uint64 // a process address
	exact bool   // pc was interrupted, and is not a return address

	// With a file: the file, and what it adds to an ELF address to give a process
	// address. They are valid only during the call that is given the site.
	object *objfile.OpenModule
	bias   uint64
	// Without one, code is read from memory, within the mapping [start, end).
	memory     machine.Memory
	start, end uint64
	captured   *capturedCode

	row    *dwarfcfi.Row // scratch space
	buffer [64]byte
	glance codeflow.Lookahead
}

// addr returns the ELF address to look up, which for a return address lies in
// the call before it: after a call that never returns comes another function.
func (s *site) addr() uint64 { return Frame{PC: s.pc, Exact: s.exact}.Addr() - s.bias }

// code returns the n bytes at a process address, or nil if they cannot be read.
// n is at most 64, and the bytes are valid until the next call.
func (s *site) code(addr uint64, n int) []byte {
	if s.object != nil {
		if code := s.object.Main.At(addr - s.bias); len(code) >= n {
			return code[:n]
		}
		return nil
	}
	if got, _ := s.memory.ReadMemory(s.buffer[:n], addr); got < n {
		return nil
	}
	return s.buffer[:n]
}

// visit calls fn with the site of w's frame. An error means that the file cannot be used.
func (w *walker) visit(fn func(*site)) error {
	s, r, f := &w.site, &w.region, w.frame
	s.arch, s.pc, s.exact, s.row = w.arch, f.PC, f.Exact, &w.row
	s.object, s.bias, s.memory, s.start, s.end = nil, 0, &w.mem, r.start, r.end
	if r.file == nil {
		s.captured = &w.u.captured
		fn(s)
		s.captured = nil
		return nil
	}
	return r.file.Use(func(o *objfile.OpenModule) error {
		inside := max(f.Addr(), r.start)
		addr, ok := o.Main.Addr(r.offset(inside))
		if o.Main.Arch != w.arch {
			return fmt.Errorf("%s: the file is for %v, but the thread is %v", o.Main.Path, o.Main.Arch, w.arch)
		} else if !ok {
			return r.errOutsideFile(inside)
		}
		s.object, s.bias = o, inside-addr
		defer func() { s.object = nil }()
		fn(s)
		return nil
	})
}

// findRule sets w.region, w.rule and w.short for w.frame, and returns the
// rule's slot in the cache, if it has one.
func (w *walker) findRule() *slot {
	f, r := w.frame, &w.region
	// A signal trampoline may be the first thing in its mapping.
	if !r.holds(f.Addr()) || !r.holds(f.PC) {
		if !f.Exact && r.find(w.space, f.PC) && r.start == f.PC {
			if slot := w.ruleInRegion(true); w.rule.trampoline {
				return slot
			}
		}
		if !r.find(w.space, f.Addr()) {
			*r = region{}
		}
	}
	return w.ruleInRegion(true)
}

// prime caches the short rule of a frame that lies inside its mapping, and
// reports whether it has one.
func (w *walker) prime(f Frame) bool {
	if r := &w.region; !r.holds(f.PC) && !r.find(w.space, f.PC) {
		return false
	}
	w.frame, f = f, w.frame
	cached := w.ruleInRegion(false) != nil
	w.frame = f
	return cached && w.short&notShort == 0
}

// ruleInRegion is findRule once w.region is set. Unless whole is set, only
// w.short is wanted.
func (w *walker) ruleInRegion(whole bool) *slot {
	f, r := w.frame, &w.region
	// The number of a mapping's end is its own too: reserveKeys leaves a gap.
	cached := r.holds(f.Addr()) || r.holds(f.PC)
	key := keyOf(r.origin+f.PC, w.arch, f.Exact)
	var at *slot
	if w.rule = nil; cached && whole {
		w.rule, at = w.u.cache.find(key)
	}
	if w.rule == nil {
		w.rule = &w.compiled
		if err := w.visit(w.compile); err != nil {
			w.compiled, cached = frameRule{reason: NoModule, err: err}, false
		}
		w.compiled.generated = r.mapping != nil && r.mapping.Module == nil && w.compiled.doubtful(w.arch, f.Exact)
		if w.short = w.rule.shorten(w.arch, f.Exact); !cached {
			return nil
		}
		if !whole && w.rule.method == CFI && w.short&notShort == 0 {
			w.rule = nil // it is cheap to find again, and sure to be the same
		}
		w.rule, at = w.u.cache.add(key, w.rule, w.short)
	}
	w.short = shortRule(at.short.Load())
	return at
}

// tableMethods are the methods that read a file's tables, in the order in which
// they are asked. Each fills the rule and reports true, or declines.
var tableMethods = [...]struct {
	method  Method
	compile func(*site, *frameRule) (bool, error)
}{
	{GoTable, goTableRule},
	{CFI, ehFrameRule},
	{CFI, debugFrameRule},
	{SFrame, sframeRule},
}

// tableRule fills r from the first table that has an answer. Otherwise it
// returns the first damage that it met.
func (u *Unwinder) tableRule(s *site, r *frameRule) (damage error) {
	for _, m := range tableMethods {
		if !u.allows(m.method) {
			continue
		}
		found, err := m.compile(s, r)
		if found {
			r.method = m.method
			return nil
		}
		if *r = (frameRule{}); err != nil && damage == nil {
			damage = fmt.Errorf("%s: %w", s.object.Main.Path, err)
		}
	}
	return damage
}

// compile fills w.compiled from the first method that has an answer.
func (w *walker) compile(s *site) {
	u, r := w.u, &w.compiled
	*r = frameRule{}
	var damage error
	if s.object != nil {
		damage = u.tableRule(s, r)
	}
	switch {
	case !insideFunction(s, r) && u.crossesSignal(s, r):
	case r.method != 0:
		if r.method != GoTable && u.allows(Instructions) { // Go's compiler describes every instruction
			correctRule(s, r)
		}
	case w.region.mapping != nil:
		w.compileWithoutTables(s, damage)
	case !s.exact || !u.allows(Instructions) || !strayRule(s, r):
		*r = frameRule{reason: Unmapped}
	}
	r.afterClone = mayFollowClone(s, r)
}

func (w *walker) compileWithoutTables(s *site, damage error) {
	u, r := w.u, &w.compiled
	// Without its file, nothing says that code keeps a frame pointer. If it does
	// not, following one would skip its callers without a sign.
	mayKeepFP := w.region.err == nil || !u.readsFiles()
	if u.allows(Instructions) {
		switch instructionRule(s, r) {
		case derived:
			r.method = Instructions
			return
		case noFramePointer:
			mayKeepFP = false
		}
	}
	switch {
	case damage != nil:
		*r = frameRule{reason: BadRule, err: damage}
	case mayKeepFP && u.allows(FramePointer):
		*r = recordRules[s.arch]
	default:
		*r = frameRule{reason: NoRule}
	}
}

// vet reports whether a guessed PC can be a return address.
func (w *walker) vet(at *slot) bool {
	m := w.region.mapping
	switch {
	case w.rule.trampoline:
		return true
	case m == nil:
		return false
	case w.short&(unvetted|refuted) != unvetted:
		return w.short&refuted == 0
	}
	// An interpreter that a JIT generates makes up its return addresses.
	plausible := m.Module == nil && (m.Resolver != nil || m.Stepper != nil)
	if !plausible && w.visit(func(s *site) { plausible = mayBeReturnAddress(s) }) != nil {
		return true // the code cannot be read
	}
	if at != nil && plausible {
		at.short.And(^uint64(unvetted))
	} else if at != nil {
		at.short.Or(uint64(refuted))
	}
	return plausible
}
