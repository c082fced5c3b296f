package unwind

import (
	"math"
	"sync"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/machine"
)

// A span is a range of code for which one short rule serves, with no look at the code.
//
// Most samples are interrupted at an address that has not been seen, but in the body of
// a function that has. One row of CFI covers that body, and finding it again takes
// longer than unwinding the rest of the stack.
type span struct {
	first objfile.CodeID
	size  uint32
	arch  machine.Arch // a thread of another one must not be given the rule
	short shortRule
}

// Sizes of the cache of spans.
const (
	spanSlots     = 1024
	bytesPerBlock = 1024
	// A shorter row is that of a prologue or an epilogue, and would displace a body's.
	minSpan = 16
)

// A spanCache holds the latest span that was found in each block of code. Blocks share
// slots. It is asked only about addresses whose rule is not cached, so a lock will do.
type spanCache struct {
	mu    sync.Mutex
	slots [spanSlots]span
}

func (c *spanCache) slot(code objfile.CodeID) *span { return &c.slots[code/bytesPerBlock%spanSlots] }

// find returns the rule of the span that holds code, or noShortRule.
func (c *spanCache) find(code objfile.CodeID, a machine.Arch) shortRule {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.slot(code); uint64(code-s.first) < uint64(s.size) && s.arch == a {
		return s.short
	}
	return noShortRule
}

// add keeps s, which was found at code.
func (c *spanCache) add(code objfile.CodeID, s span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*c.slot(code) = s
}

// servesWholeRow reports whether compileRule, which has given r for q, would give it
// for every address of q.row, as long as the stack bears it out. Each step of compileRule
// that depends on the address needs a condition here that rules it out.
func (p *fullPath) servesWholeRow(q *ruleQuery, r *frameRule) bool {
	row := q.row
	// A trampoline or a fiber's root may lie in any other function.
	if !q.inEHFrame || !isInOrdinaryFunction(q, r) || row.End-row.Start < minSpan {
		return false
	}
	// Another entry or Go's table may answer for a part of the row.
	goTable, _ := pclntab.Of(q.file)
	if row.Overlapped || goTable != nil {
		return false
	}
	// These are the rows in which correctRule reads no code.
	coverage := codeflow.CoverageOf(row)
	believedAtCalls := row.Start != row.FuncStart && !p.abi.HasLinkRegister()
	believedElsewhere := coverage.IsExact(q.arch) && row.FuncStart != q.file.Main.Entry

	needsNoMark := archOf(q.arch).clone.outsideFDE && !p.region.isGenerated()
	return believedAtCalls && believedElsewhere && needsNoMark
}

// keepSpan caches the row from which f's rule has just been compiled.
func (p *fullPath) keepSpan(f Frame, short shortRule) {
	// The function's last byte is left out: a trampoline may start right after it.
	end := min(p.row.End, p.row.FuncEnd-1)
	size := min(end-p.row.Start, math.MaxUint32)
	first := p.region.codeID(p.row.Start + p.query.bias)
	p.u.cache.spans.add(p.region.codeID(f.Addr()), span{first: first, size: uint32(size), arch: p.arch, short: short})
}

// ruleFromSpan returns the rule of f, which lies in p.region, or noShortRule if it
// has to be compiled.
func (p *fullPath) ruleFromSpan(f Frame) shortRule {
	short := p.u.cache.spans.find(p.region.codeID(f.Addr()), p.arch)
	if short == noShortRule || !f.Exact {
		return short
	}
	// As in hasDoubt, the stack must bear out the rule of an interrupted address.
	if f.SP == 0 || !short.has(usesSP) {
		return noShortRule
	}
	returnSlot := f.SP + short.returnOffset()
	if p.evidenceAt(returnSlot+short.cfaOffset(), returnSlot) != findsCaller {
		return noShortRule
	}
	return short
}
