package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// This file holds the calls whose callee is not the one that the ABI describes.

// call applies the call e, which returns to next. The caller may know more of its
// callee than the ABI says, and keep in a scratch register what its frame rests on.
func (r *reader) call(s *state, e *insn.Effect, next uint64) {
	s.applyCallKeeping(r.keptWayToCFA(s, e) | r.keptFrameSize(s, next))
}

// keptWayToCFA returns the scratch registers that the callee must leave alone, as
// the caller has no other way back to its own frame:
//
//	mov  %rsp, %rcx
//	and  $-32, %rsp
//	call helper
//	mov  %rcx, %rsp
func (r *reader) keptWayToCFA(s *state, call *insn.Effect) rule.RegSet {
	if s.fromCFA(s.sp()) || s.anchor.known() {
		return 0
	}
	holders := s.cfaHolders()
	if holders == 0 || holders&^s.arch.Scratch != 0 {
		return 0
	}
	if callee, fixed := s.target(call); fixed {
		holders &^= r.writtenBy(callee)
	}
	return holders
}

// keptFrameSize returns the register that tells a stack probe the size of the frame,
// if the call before next is one:
//
//	mov  $4320, %eax
//	call __rust_probestack
//	sub  %rax, %rsp
func (r *reader) keptFrameSize(s *state, next uint64) rule.RegSet {
	const pageSize = 4096 // a smaller frame needs no probe
	reg := r.arch.ProbeSize
	if size := s.regs[reg]; size.kind != constant || size.off < pageSize {
		return 0
	}
	lowersSP := insn.Op{Kind: insn.Diff, Dst: r.arch.SP, A: r.arch.SP, B: reg}
	if ops := r.at(next).Ops(); len(ops) == 1 && ops[0] == lowersSP {
		return 1 << reg
	}
	return 0
}

// writtenBy returns the registers that the code at callee is seen to write, with
// all that it calls or jumps to directly.
func (r *reader) writtenBy(callee uint64) rule.RegSet {
	const maxInstructions = 4000
	if written, ok := r.written[callee]; ok {
		return written
	}
	var written rule.RegSet
	seen := map[uint64]bool{}
	pending := []uint64{callee}
	for len(pending) > 0 && len(seen) < maxInstructions {
		pc := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		e := r.at(pc)
		written |= e.Writes()
		if e.JumpsDirectly() || e.CallsDirectly() {
			pending = append(pending, e.Target)
		}
		if !e.Ends() {
			pending = append(pending, pc+uint64(e.Size))
		}
	}
	if r.written == nil {
		r.written = map[uint64]rule.RegSet{}
	}
	r.written[callee] = written
	return written
}

// seeThroughThunk replaces e, the instruction at pc, by the return or indirect jump
// that it stands for if it begins a thunk against speculation:
//
//	__x86_return_thunk:              __x86_indirect_thunk_rax:
//	    call 2f                          call 2f
//	1:  pause; lfence; jmp 1b        1:  pause; lfence; jmp 1b
//	2:  lea  8(%rsp), %rsp           2:  mov  %rax, (%rsp)
//	    ret                              ret
func (r *reader) seeThroughThunk(e *insn.Effect, pc uint64) {
	const maxDistance = 32
	if r.arch.hasLinkRegister || !e.CallsDirectly() || e.Target-pc > maxDistance {
		return
	}
	first := *r.at(e.Target)
	last := *r.at(e.Target + uint64(first.Size))
	if len(first.Ops()) != 1 || last.Flow != insn.Return {
		return
	}
	sp := r.arch.SP
	switch op := first.Ops()[0]; {
	case op == insn.Op{Kind: insn.Add, Dst: sp, A: sp, B: insn.Zero, Imm: r.arch.ReturnSlot}:
		*e = last
	case op.Kind == insn.Store && op.A == sp && op.Imm == 0:
		*e = insn.Effect{Size: e.Size, Flow: insn.Jump, Via: op.B}
	}
}

// isFramelessCallOfLeaf reports whether a call returns although what follows looks
// like a function. GCC makes no frame to call a leaf that it knows:
//
//	call leaf
//	add  $1, %eax    // this would return cleanly if it were an entry
//	ret
func (u *unit) isFramelessCallOfLeaf(call *node, s *state) bool {
	return s.frameless() && call.CallsDirectly() && u.isLeaf(call.Target)
}

// isLeaf reports whether the function at pc has a way to return that makes no call,
// or runs on without one for longer than a walk does.
func (r *reader) isLeaf(pc uint64) bool {
	returns, calls := false, false
	w := r.newWalk(pc, entryState(r.arch))
	w.run(func(e *insn.Effect) walkAction {
		calls = calls || e.Flow == insn.Call
		if e.Flow != insn.Return {
			return keepWalking
		}
		returns = true
		return stopWalk
	})
	return returns || (!calls && w.steps == maxWalkSteps)
}
