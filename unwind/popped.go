package unwind

import (
	"encoding/binary"
	"errors"

	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/insn"
)

// After a precise sample's "ret" the return address lies below SP, and perf copies
// the stack only from SP up. The caller's frame is whole, though, so the caller is
// found from the other side:
//
//	outer: call work    # 1. A return address on the stack names work, by this call.
//	work:  sub $24, %rsp
//	       call leaf    # 2. work has a call that leads to the sampled function,
//	       ...          # 3. and the rule there finds that very return address.
//
// A frame also holds return addresses that are left over from earlier calls, so the
// frames above must agree with their calls too.

const (
	maxCallerWords    = 1024     // how far above SP the caller's frame may end
	maxCallerTrials   = 8        // how many functions are tried as the caller
	maxIndirectTrials = 2        // how many of those may have called through a pointer
	maxCallerSize     = 32 << 10 // the bytes of one that are searched for calls
	framesToConfirm   = 2        // how many frames above the caller's are checked
	directCallSize    = 5        // call rel32; only x86-64 pops its return address
	directCallOpcode  = 0xe8
	maxPadBeforeStub  = 4 // endbr64
)

var errPoppedReturn = errors.New("the sample was taken as it returned, and the return address was not captured")

// stepAfterReturn moves p to the caller to which the frame has returned, or ends the stack.
func (p *fullPath) stepAfterReturn() {
	search := callerSearch{fullPath: borrowFullPath(), from: &p.position}
	defer search.release()
	search.u, search.arch, search.abi = p.u, p.arch, p.abi
	search.addressMask, search.space, search.mem = p.addressMask, p.space, p.mem

	returnAddr, found := search.find()
	if !found {
		p.stop(NoRule, p.frame.PC, errPoppedReturn)
		return
	}
	p.regs.SetPC(returnAddr)
	p.scratch = p.abi.General() &^ (p.abi.CalleeSaved | 1<<p.abi.SP)
	p.calleeCFA = p.minSP
	p.enterCaller(&p.regs, p.minSP, Instructions, false, false)
}

// A callerSearch tries callers on a fullPath of its own.
type callerSearch struct {
	*fullPath
	from    *position // the sample
	sampled uint64    // the start of the sampled function
}

// find returns the address to which the sampled function has returned.
func (s *callerSearch) find() (returnAddr uint64, found bool) {
	if !s.u.allows(Instructions) {
		return 0, false
	}
	s.sampled, _ = s.functionAt(s.from.frame.PC)
	trials := 0
	for i := uint64(0); i < maxCallerWords && trials < maxCallerTrials; i++ {
		slot := s.from.minSP + i*wordSize
		word, ok := s.mem.Word(slot)
		if !ok {
			break
		}
		caller, named := s.calleeBefore(word)
		if !named {
			continue
		}
		trials++
		returnAddr, fitting := s.tryCaller(caller, slot, trials <= maxIndirectTrials)
		if fitting > 0 {
			// Nothing tells two calls apart that both fit, and a wrong line is worse than none.
			return returnAddr, fitting == 1
		}
	}
	return 0, false
}

// tryCaller looks in the function at start for the call, given that the function's
// own return address is in slot. It counts the calls that fit up to two.
func (s *callerSearch) tryCaller(start, slot uint64, tryIndirect bool) (returnAddr uint64, fitting int) {
	first, end := s.functionAt(start)
	if first != start || end-start > maxCallerSize {
		return 0, 0
	}
	returnAddr, fitting = s.fitAmong(s.directCalls(start, end), slot, true)
	if fitting == 0 && tryIndirect {
		return s.fitAmong(s.indirectCalls(start, end), slot, false)
	}
	return returnAddr, fitting
}

func (s *callerSearch) fitAmong(sites []uint64, slot uint64, direct bool) (returnAddr uint64, fitting int) {
	for _, site := range sites {
		if s.fits(site, slot, direct) {
			returnAddr = site
			fitting++
		}
		if fitting > 1 {
			break
		}
	}
	return returnAddr, fitting
}

// directCalls returns the return addresses of the calls in [start, end) that name
// the sampled function. Five bytes hardly match by chance, so nothing is decoded.
func (s *callerSearch) directCalls(start, end uint64) []uint64 {
	s.calls = s.calls[:0]
	s.readCode(start, func(q *ruleQuery) {
		code := q.file.Main.At(start - q.bias)
		code = code[:min(uint64(len(code)), end-start)]
		for i := 0; i+directCallSize <= len(code); i++ {
			if code[i] != directCallOpcode {
				continue
			}
			next := start + uint64(i) + directCallSize
			distance := int32(binary.LittleEndian.Uint32(code[i+1:]))
			if next+uint64(distance) == s.sampled {
				s.calls = append(s.calls, next)
			}
		}
	})
	return s.calls
}

// indirectCalls returns the return addresses of the calls in [start, end) that go
// through a pointer or a stub. It returns none if the function may make a tail call:
// the frame could then be another function's, and nothing would show it.
func (s *callerSearch) indirectCalls(start, end uint64) []uint64 {
	s.calls = s.calls[:0]
	s.readCode(start, func(q *ruleQuery) {
		for pc := start; pc < end && q.decode(pc); {
			e := q.effect
			pc += uint64(e.Size)
			indirect := e.Via != insn.Zero
			switch {
			case e.Flow == insn.Jump && (indirect || e.Target-start >= end-start):
				s.calls = s.calls[:0]
				return
			case e.Flow == insn.Call && (indirect || isStub(q, e.Target)):
				s.calls = append(s.calls, pc)
			}
		}
	})
	return s.calls
}

// fits reports whether a frame at the return address site has its return address in slot, and has
// callers that agree with their calls.
func (s *callerSearch) fits(site, slot uint64, direct bool) bool {
	s.position = position{regs: s.from.regs, minSP: s.from.minSP}
	s.regs.SetPC(site)
	s.frame = Frame{PC: site, SP: s.minSP}
	s.region, s.end, s.onlyPCSPFP = region{}, End{}, false
	s.acceptFrame()
	// A rule that rests on the frame pointer fits even if a function that keeps
	// none stands in between.
	if s.ended() || (!direct && !s.rule.CFA.IsOffsetFrom(s.abi.SP)) {
		return false
	}
	s.stepToCaller()
	if s.ended() || s.minSP != slot+wordSize {
		return false
	}
	return s.callersAgree()
}

// callersAgree reports whether the next few frames each follow a call, and a call
// of the frame before if it names a function. The capture may run out before them.
func (s *callerSearch) callersAgree() bool {
	for range framesToConfirm {
		s.accepted = 0 // These frames do not count towards the limit.
		s.acceptFrame()
		if !s.ended() {
			s.stepToCaller()
		}
		if s.ended() {
			return s.end.Reason != Unmapped && s.end.Reason != NoProgress && s.end.Reason != ZeroLink
		}
		if s.frame.Exact {
			return true
		}
		if target, named := s.calleeBefore(s.frame.PC); named {
			start, _ := s.functionAt(s.callee.Addr())
			if start != 0 && start != target {
				return false
			}
			continue
		}
		followsCall := false
		s.readCode(s.frame.PC, func(q *ruleQuery) { followsCall = mayFollowCall(q) })
		if !followsCall {
			s.acceptFrame()
			return !s.ended() && s.frame.Exact // a signal trampoline, or a fiber's root
		}
	}
	return true
}

// calleeBefore returns the function that a direct call before returnAddr names.
func (s *callerSearch) calleeBefore(returnAddr uint64) (callee uint64, named bool) {
	s.readCode(returnAddr, func(q *ruleQuery) {
		if !q.decode(returnAddr - directCallSize) {
			return
		}
		e := q.effect
		callee = e.Target
		named = e.Flow == insn.Call && e.Via == insn.Zero && e.Size == directCallSize && !isStub(q, callee)
	})
	return callee, named
}

// isStub reports whether the code at addr jumps on through a pointer, as in a PLT.
func isStub(q *ruleQuery, addr uint64) bool {
	for pc := addr; pc <= addr+maxPadBeforeStub && q.decode(pc); pc += uint64(q.effect.Size) {
		if q.effect.Flow != insn.Next {
			return q.effect.Flow == insn.Jump && q.effect.Via != insn.Zero
		}
	}
	return false
}

// functionAt returns the bounds of the function that holds addr, or zeros if no
// table gives them.
func (s *callerSearch) functionAt(addr uint64) (start, end uint64) {
	s.readCode(addr, func(q *ruleQuery) {
		if q.file == nil {
			return
		}
		r := &s.compiled
		*r = frameRule{}
		_ = s.u.tableRule(q, r) // A damaged table gives no bounds.
		switch r.method {
		case CFI:
			start, end = q.row.FuncStart+q.bias, q.row.FuncEnd+q.bias
		case GoTable:
			table, _ := pclntab.Of(q.file)
			record, _ := table.Lookup(q.addr())
			start, end = record.Start+q.bias, record.End+q.bias
		}
	})
	return start, end
}

// readCode calls fn with the query for addr, if that lies in code that can be read.
func (s *callerSearch) readCode(addr uint64, fn func(*ruleQuery)) {
	if !s.region.find(s.space, addr) || !s.region.holds(addr) {
		s.region = region{}
		return
	}
	_ = s.withQuery(Frame{PC: addr, Exact: true}, fn) // An unusable file has no code.
}
