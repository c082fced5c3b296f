// Package gorule says how to find the caller of Go code, from the program's
// pclntab and its instructions.
//
// A compiled function's frame follows from the stack depth that the table gives
// for each address (compiled.go). The runtime's assembly keeps to no pattern,
// and the table misdescribes some of it, so its instructions are followed
// instead (assembly.go). A few of those functions move to another stack, and
// where they came from is known only to the runtime's g and m structures
// (switch.go).
package gorule

import (
	"bytes"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// An isa holds Go's conventions for one architecture.
type isa struct {
	*rule.ABI
	arch machine.Arch
	g    machine.Reg // the current goroutine
	kept rule.RegSet // no Go function changes these for its caller

	// pushed is the size of what a call puts on the stack.
	pushed int32
	// injectedSize is the room that the runtime takes to save the link register
	// when it makes interrupted code appear to call a function.
	injectedSize int32
	// injectedExit is the register through which asyncPreempt returns.
	injectedExit machine.Reg
	// A call to morestack comes before the frame is made, so it has two return
	// addresses in registers: its own and its caller's.
	growReturn, growLink machine.Reg
	// result receives that of a system call.
	result machine.Reg
}

var isas = [...]isa{
	machine.AMD64: {
		ABI: rule.ABIOf(machine.AMD64), arch: machine.AMD64,
		g: 14, kept: 1<<6 | 1<<14, pushed: 8,
	},
	machine.ARM64: {
		ABI: rule.ABIOf(machine.ARM64), arch: machine.ARM64,
		g: 28, kept: 1<<28 | 1<<29,
		injectedSize: 16, injectedExit: 27, growReturn: 30, growLink: 3,
	},
	machine.RISCV64: { // no frame pointer
		ABI: rule.ABIOf(machine.RISCV64), arch: machine.RISCV64,
		g: 27, kept: 1<<3 | 1<<4 | 1<<27,
		injectedSize: 8, injectedExit: 31, growReturn: 5, growLink: 1, result: 10,
	},
}

func (a *isa) hasLink() bool { return a.arch != machine.AMD64 }

// A role is what is special about one of the runtime's functions.
type role uint8

const (
	ordinary      role = iota
	injected           // a signal handler makes interrupted code appear to call it
	injects            // it does that, by changing the saved registers one at a time
	injectsInline      // likewise, but not while it is in a call
	handsOver          // it gives the thread to another goroutine, or to an outer frame
	handler            // the kernel calls it for a signal
	newThread          // it returns in a new thread too
	systemstack        // the rest are stack switches
	mcall
	morestack
	asmcgocall
	cgocallback
)

// The table has function IDs, but their values change between releases.
var (
	compiledRoles = map[string]role{
		"runtime.sigpanic":                injected,
		"runtime.execute":                 handsOver,
		"runtime.coroswitch_m":            handsOver,
		"runtime.recovery":                handsOver,
		"runtime.doSigPreempt":            injectsInline,
		"runtime.(*sigctxt).preparePanic": injects,
		"runtime.(*sigctxt).pushCall":     injects,
	}
	assemblyRoles = map[string]role{
		"runtime.sigpanic0":        injected,
		"runtime.asyncPreempt":     injected,
		"runtime.debugCallV2":      injected,
		"runtime.sigtramp":         handler,
		"runtime.clone":            newThread,
		"runtime.systemstack":      systemstack,
		"runtime.mcall":            mcall,
		"runtime.morestack":        morestack,
		"runtime.morestack_noctxt": morestack,
		"runtime.asmcgocall":       asmcgocall,
		"runtime.cgocallback":      cgocallback,
	}
)

// A site is an address in a function.
type site struct {
	*isa
	pclntab.Record
	table *pclntab.Table
	role  role
	code  []byte // of the function; may be cut short
	addr  uint64
	exact bool
	depth int32
}

// Find sets rule to the one for addr, which is an interrupted instruction if
// exact, and else a return address less one. It reports false if that is not Go
// code. If the switch exists, [StackSwitch.Cross] must come before the rule is applied.
func Find(rule *rule.Rule, f *objfile.ELF, t *pclntab.Table, addr uint64, exact bool) (StackSwitch, bool) {
	record, ok := t.Lookup(addr)
	if !ok {
		return StackSwitch{}, false
	}
	s := site{isa: &isas[f.Arch], Record: record, table: t, addr: addr, exact: exact, code: f.At(record.Start)}
	s.code = s.code[:min(uint64(len(s.code)), s.End-s.Start)]
	if s.depth, ok = s.Depth(addr); !ok {
		return StackSwitch{}, false
	}
	return s.find(rule, s.Name()), true
}

func (s *site) find(frameRule *rule.Rule, name []byte) (sw StackSwitch) {
	inAssembly := s.Flags&pclntab.Asm != 0
	if inAssembly {
		s.role = assemblyRoles[string(name)]
	} else {
		s.role = compiledRoles[string(name)]
	}

	switch {
	case s.Flags&pclntab.TopFrame != 0 && s.role != handler, inAssembly && isEntryPoint(name):
		*frameRule = rule.Rule{Outermost: true}
	case inAssembly && s.role != injected:
		sw = s.assemblyRule(frameRule)
	default:
		s.compiledRule(frameRule)
	}

	switch s.role {
	case injected:
		s.inject(frameRule)
	case injects, injectsInline:
		if s.role == injects || s.exact {
			sw.kind = unsettled
		}
	case handsOver:
		// The thread's current goroutine may no longer tell who called mcall or
		// morestack further up. Without g, neither is crossed.
		frameRule.Regs[s.g].Kind = rule.Lost
	}
	return sw
}

// isEntryPoint knows _rt0_amd64_linux and its like. C calls those for a library.
func isEntryPoint(name []byte) bool {
	return bytes.HasPrefix(name, []byte("_rt0_")) && !bytes.Contains(name, []byte("_lib"))
}

// inject adjusts the rule of a function that was not really called: its caller
// stopped at any instruction, perhaps with its own return address in the link
// register, which the runtime's pushCall saved on the stack.
func (s *site) inject(frameRule *rule.Rule) {
	frameRule.Interrupted = true
	switch {
	case !s.hasLink():
	case s.depth < 0: // asyncPreempt has undone that, and is about to jump back
		frameRule.CFA = rule.Loc{Kind: rule.RegPlus, Reg: s.SP}
		frameRule.Return = rule.Loc{Kind: rule.RegPlus, Reg: s.injectedExit}
		frameRule.Regs[s.Link].Kind = rule.Same
	default:
		frameRule.Regs[s.Link] = rule.Loc{Kind: rule.AtCFA}
		frameRule.Regs[s.SP] = rule.Loc{Kind: rule.CFAPlus, Offset: s.injectedSize}
	}
}
