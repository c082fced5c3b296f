// Package gorule says how to find the caller of Go code, from the program's
// pclntab and its instructions.
//
// [Find] tells three kinds of code apart:
//
//   - A compiled function has a standard frame, which follows from the stack depth
//     that the table gives for each address (compiled.go).
//   - The runtime's assembly keeps to no pattern, and the table misdescribes some
//     of it. Its instructions are followed from the entry (flow.go, state.go), and
//     the rule is made from what they did (assembly.go).
//   - A few of those functions move to another stack. Where they came from is known
//     only to the runtime's g and m structures (runtime.go), so their rule comes
//     with a [StackSwitch] that reads those (switch.go).
//
// roles.go lists the runtime's functions that need special treatment, and arch.go
// holds all that differs between architectures.
package gorule

import (
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/rule"
)

// A funcAddr is an address in a Go function, with what the table says of both.
type funcAddr struct {
	*conventions
	pclntab.Record
	table *pclntab.Table
	role  role
	code  []byte // the function's instructions, which a damaged file may cut short
	addr  uint64
	exact bool  // addr is an interrupted instruction, not a return address less one
	depth int32 // how far the table says that SP has moved down since the entry
}

// Find sets r to the rule for addr, which is an interrupted instruction if exact
// is set, and otherwise a return address less one. It reports false if that is not
// Go code. If the switch exists, call [StackSwitch.Cross] before applying the rule.
func Find(r *rule.Rule, f *objfile.ELF, t *pclntab.Table, addr uint64, exact bool) (StackSwitch, bool) {
	record, ok := t.Lookup(addr)
	if !ok {
		return StackSwitch{}, false
	}
	depth, ok := record.Depth(addr)
	if !ok {
		return StackSwitch{}, false
	}
	code := f.At(record.Start)
	at := funcAddr{
		conventions: &conventionsOf[f.Arch],
		Record:      record,
		table:       t,
		code:        code[:min(uint64(len(code)), record.End-record.Start)],
		addr:        addr,
		exact:       exact,
		depth:       depth,
	}
	return at.find(r, record.Name()), true
}

// find sets the rule for the function's frame, and then adjusts it for the role
// that its name gives it.
func (at *funcAddr) find(r *rule.Rule, name []byte) StackSwitch {
	inAssembly := at.Flags&pclntab.Asm != 0
	at.role = roleOf(name, inAssembly)

	var stackSwitch StackSwitch
	switch {
	case at.startsStack(name):
		*r = rule.Rule{Outermost: true}
	case inAssembly && at.role != injectedCallee:
		stackSwitch = at.assemblyRule(r)
	default:
		// The table is right about injected assembly too, and its depth is the
		// only sign that asyncPreempt has undone the injection.
		at.compiledRule(r)
	}

	switch at.role {
	case injectedCallee:
		at.adjustForInjection(r)
	case editsSignalContext:
		stackSwitch.kind = contextHalfEdited
	case editsSignalContextInline:
		if at.exact {
			stackSwitch.kind = contextHalfEdited
		}
	case replacesGoroutine:
		// The thread's current goroutine may no longer tell who called mcall or
		// morestack further up. Without g, neither is crossed.
		r.Regs[at.g].Kind = rule.Lost
	}
	return stackSwitch
}

// startsStack reports whether the function has no caller.
func (at *funcAddr) startsStack(name []byte) bool {
	// The runtime's own tracebacks stop at the signal handler, so it is marked as a
	// top frame. The kernel's signal frame leads on from it to the interrupted code.
	if at.Flags&pclntab.TopFrame != 0 && at.role != signalHandler {
		return true
	}
	return at.Flags&pclntab.Asm != 0 && isEntryPoint(name)
}

// adjustForInjection changes the rule of a function that was not really called.
// Its caller stopped at any instruction, perhaps with its own return address in the
// link register, which the runtime's pushCall therefore saved on the stack.
func (at *funcAddr) adjustForInjection(r *rule.Rule) {
	r.Interrupted = true
	if !at.hasLinkRegister {
		return
	}
	if at.depth < 0 {
		// asyncPreempt has reloaded the link register and popped its slot, and is
		// about to jump back.
		r.CFA = rule.Loc{Kind: rule.RegPlus, Reg: at.SP}
		r.Return = rule.Loc{Kind: rule.RegPlus, Reg: at.preemptReturn}
		r.Regs[at.Link].Kind = rule.Same
		return
	}
	r.Regs[at.Link] = rule.Loc{Kind: rule.AtCFA}
	r.Regs[at.SP] = rule.Loc{Kind: rule.CFAPlus, Offset: at.injectedSize}
}
