package unwind

import (
	"errors"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A trampoline is the code that a signal handler returns to. It is known by its
// bytes, as its unwind table may be missing or restore too little.
type trampoline struct {
	load    string // puts the number of rt_sigreturn in a register
	syscall string
}

// A signalFrame is the kernel's struct rt_sigframe, as the trampoline finds it
// at the stack pointer.
type signalFrame struct {
	trampolines []trampoline
	regsAt      int32         // where the saved registers start
	regs        []machine.Reg // their order; nil for the order of DWARF
	pcAt        int32
}

var signalFrames = [...]signalFrame{
	machine.AMD64: {
		trampolines: []trampoline{{"\x48\xc7\xc0\x0f\x00\x00\x00", "\x0f\x05"}, {"\xb8\x0f\x00\x00\x00", "\x0f\x05"}},
		// struct sigcontext: r8-r15 rdi rsi rbp rbx rdx rax rcx rsp rip.
		regsAt: 40, regs: []machine.Reg{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7}, pcAt: 168,
	},
	machine.ARM64: {
		trampolines: []trampoline{{"\x68\x11\x80\xd2", "\x01\x00\x00\xd4"}}, // mov x8, #139; svc #0
		regsAt:      312, pcAt: 568,
	},
	machine.RISCV64: {
		trampolines: []trampoline{{"\x93\x08\xb0\x08", "\x73\x00\x00\x00"}}, // li a7, 139; ecall
		regsAt:      304, pcAt: 304,                                         // pc has the place of x0
	},
}

var errSignalForbidden = errors.New("it is a signal trampoline, and the signal method is not allowed")

// crossesSignal replaces r, which a table may have filled, if s is a trampoline.
func (u *Unwinder) crossesSignal(s *site, r *frameRule) bool {
	if u.allows(Signal) {
		return signalRule(s, r)
	}
	if r.Interrupted || !u.readsFiles() || !signalFrames[s.arch].isTrampoline(s) {
		return false
	}
	// No call precedes it, so the rule of the byte before is another function's.
	*r = frameRule{trampoline: true, reason: NoRule, err: errSignalForbidden}
	return true
}

func signalRule(s *site, r *frameRule) bool {
	f := &signalFrames[s.arch]
	if !f.isTrampoline(s) {
		return false
	}
	*r = frameRule{method: Signal, trampoline: true}
	abi := rule.ABIOf(s.arch)
	saved := func(at int32) rule.Loc { return rule.Loc{Kind: rule.AtReg, Reg: abi.SP, Offset: at} }
	for i := range abi.NumRegs {
		reg, at := machine.Reg(i), f.regsAt+8*int32(i)
		if f.regs != nil {
			reg = f.regs[i]
		}
		if at != f.pcAt {
			r.Regs[reg] = saved(at)
		}
	}
	r.CFA, r.Return, r.Interrupted = r.Regs[abi.SP], saved(f.pcAt), true
	return true
}

// insideFunction reports whether r, from a table, shows an address to lie
// in an ordinary function. That spares reading the code, which is a miss in every
// cache. A trampoline's own FDE covers a few instructions.
func insideFunction(s *site, r *frameRule) bool {
	const maxTrampolineFDE = 64
	return r.method == CFI && !r.Interrupted &&
		s.row.FuncEnd-s.row.FuncStart > maxTrampolineFDE && s.pc-s.bias < s.row.FuncEnd
}

// isTrampoline reports whether s is at a trampoline's first instruction, or was
// interrupted at its second.
func (f *signalFrame) isTrampoline(s *site) bool {
	for _, t := range f.trampolines {
		if t.startsAt(s, s.pc) || s.exact && t.startsAt(s, s.pc-uint64(len(t.load))) {
			return true
		}
	}
	return false
}

func (t trampoline) startsAt(s *site, addr uint64) bool {
	code := s.code(addr, len(t.load)+len(t.syscall))
	return code != nil && string(code[:len(t.load)]) == t.load && string(code[len(t.load):]) == t.syscall
}
