package codeflow

import "example.com/unspool/internal/unwinding/insn"

// This file finds the code in which a thread starts. It has no caller, so its
// state is marked outermost, and a stack that gets there is complete.

// settleStartUp settles the code in which the first thread starts, if u begins with it.
func (u *unit) settleStartUp() {
	if u.src.Entry == 0 || u.Start != u.src.Entry {
		return
	}
	// A linker may give a library the start of its text as an entry point, and an
	// ordinary function is there.
	if u.src.Library && u.verdictAt(u.Start).favoursEntry() {
		return
	}
	u.enterThread(u.listing[0])
}

// enterThread takes n for a thread's first instruction.
func (u *unit) enterThread(n *node) {
	s := entryState(u.arch)
	s.outermost = true
	u.forceState(n, &s)
}

// isUnnamedStartUp reports whether n is a program's entry point, in code that has no
// file to say so. Only that gives up its return address, aligns the stack that the
// kernel made, and calls what must not return:
//
//	jal  load_gp                 pop  %rsi
//	andi sp, sp, -16             and  $-16, %rsp
//	jal  __libc_start_main       call __libc_start_main
//	ebreak                       hlt
func (u *unit) isUnnamedStartUp(n *node) bool {
	if u.src.Entry != 0 || n.isJumpTarget() || u.verdictAt(n.pc) != notEntry {
		return false
	}
	s := entryState(u.arch)
	e, next := u.runStraight(&s, n.pc, nowhere)
	// Any other call here could be the last of the function before, which never returns.
	if e.Flow == insn.Call && u.calleeReturnsAtOnce(&s, &e) {
		s.applyCall()
		e, next = u.runStraight(&s, next, nowhere)
	}
	if e.Flow != insn.Call || s.sp().kind != aligned {
		return false
	}
	s.applyCall()
	e, _ = u.runStraight(&s, next, nowhere)
	// On x86-64 the word that it pops into a register is argc.
	hasCaller := s.saved[s.link].known() || (u.arch.hasLinkRegister && s.inRegister(s.link))
	return e.Flow == insn.Trap && !e.Padding && !hasCaller
}

// calleeReturnsAtOnce reports whether a call in state s goes to code that runs straight to a return.
func (r *reader) calleeReturnsAtOnce(s *state, call *insn.Effect) bool {
	callee, fixed := s.target(call)
	if !fixed {
		return false
	}
	entry := entryState(r.arch)
	e, _ := r.runStraight(&entry, callee, nowhere)
	return entry.isReturn(&e)
}

// startUpRow answers for the code at the entry point, in which most stacks end,
// without reading symbols or any other code. It returns nil for any other address.
func (a *Analyzer) startUpRow(addr uint64) *row {
	const maxSize = 256
	entry := a.src.Entry
	if entry == 0 || addr-entry >= maxSize {
		return nil
	}
	size := min(maxSize, len(a.codeAt(entry)))
	b := Bounds{Start: entry, End: entry + uint64(size)}
	if !b.holds(addr) { // it lies in the next section
		return nil
	}
	if a.startUp == nil {
		a.startUp = a.newUnit(b, newBudget(maxWork), forRules).table()
	}
	return a.startUp.find(addr - entry)
}

// branch takes s one way out of a branch, which leads to the address to. After a
// clone system call, one of the two ways is the new thread's.
func (r *reader) branch(s *state, e *insn.Effect, taken bool, to uint64) {
	s.applyBranch(e, taken)
	if s.afterClone && r.startsThread(*s, to) {
		s.afterClone = false
		s.outermost = true
	}
}

// startsThread reports whether the code at pc, which follows a clone system call,
// does what only a new thread can: call a function and exit. The child of a fork
// goes on in its parent's frame instead.
//
//	call *%r9
//	mov  %eax, %edi
//	mov  $SYS_exit, %eax
//	syscall
func (r *reader) startsThread(s state, pc uint64) bool {
	const maxCalls = 2 // glibc may reach the thread's function through one of its own
	e, next := r.runStraight(&s, pc, nowhere)
	if e.Flow != insn.Call {
		return false
	}
	for calls := 0; calls < maxCalls && e.Flow == insn.Call; calls++ {
		s.applyCall()
		e, next = r.runStraight(&s, next, nowhere)
	}
	if e.Flow == insn.Syscall {
		returns := s.applySyscall()
		return !returns
	}
	return e.Flow == insn.Trap
}
