// Package exitwalk finds the caller of x86-64 code that keeps to no ABI, by reading
// ahead to where the code leaves.
//
// Package codeflow needs one frame layout that holds for a whole function, and some
// code has none. V8's built-ins hold the return address in a register while they push
// any number of arguments, and the code of CPython's JIT preserves no register:
//
//	   pop  %rax              // the return address
//	1: dec  %rcx
//	   jl   2f
//	   push 15(%rbx,%rcx,8)
//	   jmp  1b
//	2: push %rax
//	   jmp  *%rcx
//
// But wherever such code leaves, the return address is on top of the stack and the
// frame pointer is the caller's. So each path is followed to its exit, to learn where
// those two values are now. The exits must agree on the return address. That shows less than an
// analysis of the whole function does, so it is a last resort.
package exitwalk

import (
	"bytes"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

const (
	maxInstructions = 4096 // for all paths together
	maxStores       = 64   // on one path
	wordSize        = 8
)

// A Convention says what calls and jumps do.
type Convention uint8

// The conventions.
const (
	// Balanced code finds SP unchanged after a call, and leaves only by returning.
	Balanced Convention = iota
	// V8 code finds only the frame pointer unchanged, as a callee pops its arguments.
	// It also leaves by "jmp *%rcx", which is how it makes a tail call.
	V8
)

var isa = insn.Of(machine.AMD64)

// Rule fills out for the instruction at pc, and reports whether the code settles it.
// codeAt returns the bytes from an address on, or nil. Unless exact is set, pc is a
// return address.
func Rule(out *rule.Rule, codeAt func(addr uint64) []byte, pc uint64, exact bool, c Convention) bool {
	start := path{pc: pc}
	for r := range rule.ABIOf(machine.AMD64).NumRegs {
		start.regs[r] = rule.Loc{Kind: rule.RegPlus, Reg: machine.Reg(r)}
	}
	if !exact {
		start.afterCall(c)
	}
	w := walk{codeAt: codeAt, convention: c, pending: []path{start}, seen: map[uint64]bool{}}
	for len(w.pending) > 0 {
		p := w.pending[len(w.pending)-1]
		w.pending = w.pending[:len(w.pending)-1]
		w.follow(&p)
		if len(w.pending) == 0 {
			w.pending, w.afterCalls = w.afterCalls, nil
		}
	}
	return w.fill(out)
}

// An exit says where the caller's values are, in terms of the registers at the start.
type exit struct{ returnAddress, fp, sp rule.Loc }

type walk struct {
	codeAt     func(uint64) []byte
	convention Convention
	pending    []path
	afterCalls []path // these know less, and so must not be the first to reach an instruction
	seen       map[uint64]bool
	exits      []exit
}

// follow goes on until p leaves, joins another path or cannot be followed.
func (w *walk) follow(p *path) {
	var e insn.Effect
	for !w.seen[p.pc] && len(w.seen) < maxInstructions {
		w.seen[p.pc] = true
		code := w.codeAt(p.pc)
		if len(code) == 0 || storesAtIndexedSP(code) || len(p.stores) > maxStores {
			return
		}
		isa.Decode(&e, code, p.pc)
		isTailCall := w.convention == V8 && bytes.HasPrefix(code, []byte{0xff, 0xe1})
		if e.Flow == insn.Return || isTailCall {
			w.leave(p)
			return
		}
		p.pc += uint64(e.Size)
		switch {
		case e.Flow == insn.Next:
			p.apply(&e)
		case e.Flow == insn.Call:
			p.afterCall(w.convention)
			w.afterCalls = append(w.afterCalls, *p)
			return
		case e.Flow == insn.Jump && e.JumpsDirectly():
			p.pc = e.Target
		case e.Flow == insn.Branch && e.JumpsDirectly():
			taken := *p
			taken.pc = e.Target
			w.pending = append(w.pending, taken)
		default:
			return
		}
	}
}

// storesAtIndexedSP reports whether code starts with "mov %reg, N(%rsp,%index,8)", by
// which V8 moves the return address along with the arguments. No insn.Op describes it.
func storesAtIndexedSP(code []byte) bool {
	if len(code) < 4 {
		return false
	}
	rex, opcode, modRM, sib := code[0], code[1], code[2], code[3]
	isWideStore := rex&0xf9 == 0x48 && opcode == 0x89 // REX.W without REX.B
	hasSIB := modRM>>6 != 3 && modRM&7 == 4
	return isWideStore && hasSIB && sib>>6 == 3 && sib&7 == 4
}

func (w *walk) leave(p *path) {
	sp := p.regs[isa.SP]
	e := exit{returnAddress: p.load(sp), fp: p.regs[isa.FP], sp: plus(sp, wordSize)}
	// In V8 every caller goes by the frame pointer, so a path that has lost it is no use.
	lacksFP := w.convention == V8 && e.fp == unknown
	if e.returnAddress != unknown && !lacksFP {
		w.exits = append(w.exits, e)
	}
}

// fill makes the rule on which the exits agree.
func (w *walk) fill(out *rule.Rule) bool {
	if len(w.exits) == 0 {
		return false
	}
	agreed := w.exits[0]
	for _, e := range w.exits[1:] {
		if e.returnAddress != agreed.returnAddress {
			return false
		}
		if e.fp != agreed.fp {
			agreed.fp = unknown
		}
		if e.sp != agreed.sp {
			agreed.sp = unknown
		}
	}

	*out = rule.Rule{CFA: agreed.sp, Return: agreed.returnAddress}
	for r := range rule.ABIOf(machine.AMD64).NumRegs {
		out.Regs[r].Kind = rule.Lost
	}
	sp, fp := machine.Reg(isa.SP), machine.Reg(isa.FP)
	isOnStack := agreed.sp.IsOffsetFrom(sp) || agreed.sp.IsOffsetFrom(fp)
	if isOnStack && agreed.sp.Offset >= 0 {
		out.Regs[sp].Kind = rule.Default
	} else {
		out.CFA = rule.Loc{Kind: rule.RegPlus, Reg: sp} // only a lower bound
	}
	if agreed.fp != unknown {
		out.Regs[fp] = agreed.fp
	}
	out.Return, out.Regs[fp] = fromCFA(out.Return, out.CFA), fromCFA(out.Regs[fp], out.CFA)
	return true
}

// fromCFA gives a slot as most rules do, if it can, which lets the fast path apply it.
func fromCFA(l, cfa rule.Loc) rule.Loc {
	if l.Kind == rule.AtReg && l.Reg == cfa.Reg {
		return rule.Loc{Kind: rule.AtCFA, Offset: l.Offset - cfa.Offset}
	}
	return l
}
