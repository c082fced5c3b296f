package codeflow

import "example.com/unspool/internal/unwinding/insn"

// A verdict is whether a function could begin at an address.
type verdict uint8

const (
	unclear     verdict = iota
	notEntry            // it would lose a register or unbalance the stack
	misaligned          // it would call with a misaligned stack, as GCC does only if it knows the callee
	likelyEntry         // it would jump through a pointer with no frame, as a thunk does
	isEntry             // it would make a frame, or return cleanly
)

// probe supposes that a function begins at pc, and reads on to the first thing
// that tells. In the middle of a function that comes soon: the code pops what it
// never pushed, overwrites what it never saved, or makes a call with no frame.
func (r *reader) probe(pc uint64) (v verdict) {
	w := walk{reader: r, path: path{pc, entryState(r.isa)}}
	w.run(func(e *insn.Effect) (stop, onward bool) {
		seen := w.judge(e)
		if seen != unclear {
			v = seen
		}
		return seen != unclear && seen != likelyEntry, false
	})
	if v == unclear && w.steps == maxProbeSteps && w.hasFrame() {
		return isEntry
	}
	return v
}

func (w *walk) judge(e *insn.Effect) verdict {
	switch {
	case w.outermost: // a new thread's way, which says nothing of its parent's
	case e.Flow == insn.Return && w.returnsCleanly(e):
		return isEntry
	case e.Flow == insn.Return, e.Flow == insn.Invalid, w.impossible():
		return notEntry
	case w.framed(), w.isa.ReturnSlot == 0 && w.saved[w.link].known():
		return isEntry
	case e.Flow == insn.Call:
		return w.judgeCall()
	case e.Flow == insn.Jump && w.regs[e.Via].kind == indexed && w.hasFrame():
		return isEntry
	case e.Flow == insn.Jump && w.frameless():
		if kind := w.regs[e.Via].kind; kind != constant && kind != indexed {
			return likelyEntry
		}
	}
	return unclear
}

// hasFrame reports whether the stack has grown. In the middle of a function it
// does so only just before a call.
func (s *state) hasFrame() bool { return s.fromCFA(s.sp()) && s.sp().off < -s.isa.ReturnSlot }

func (s *state) judgeCall() verdict {
	const stackAlignment = 16
	if s.isa.ReturnSlot == 0 {
		after := *s
		if after.called(); after.impossible() {
			return notEntry
		}
		return isEntry
	}
	switch {
	case !s.fromCFA(s.sp()):
		return unclear
	case s.sp().off%stackAlignment != 0:
		return misaligned
	}
	return isEntry
}

// entryStateAt returns the state in which a function at pc would be entered.
func (r *reader) entryStateAt(pc uint64) state {
	s := entryState(r.isa)
	if alt := r.isa.AltLink; alt != insn.Zero {
		ahead := s
		if e, _ := r.straight(&ahead, pc, 0); e.Flow == insn.Jump && ahead.regs[e.Via] == original(alt) {
			s.link, s.kept = alt, s.kept|1<<alt
		}
	}
	return s
}

// isLeaf reports whether the function at pc has a way to return that makes no call.
func (r *reader) isLeaf(pc uint64) (leaf bool) {
	w := walk{reader: r, path: path{pc, entryState(r.isa)}}
	w.run(func(e *insn.Effect) (stop, onward bool) {
		leaf = e.Flow == insn.Return
		return leaf, false
	})
	return leaf
}

// startsThread reports whether the code at pc, which follows a clone system
// call, does what only the new thread can: call a function and exit.
func (r *reader) startsThread(s state, pc uint64) bool {
	e, next := r.straight(&s, pc, 0)
	if e.Flow != insn.Call {
		return false
	}
	for range 2 { // glibc may reach the thread's function through one of its own
		s.called()
		if e, next = r.straight(&s, next, 0); e.Flow != insn.Call {
			break
		}
	}
	return e.Flow == insn.Trap || e.Flow == insn.Syscall && !s.syscall()
}
