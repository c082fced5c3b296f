package gorule

import (
	"encoding/binary"
	"math/bits"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// compiledRule sets the rule for a frame that the toolchain laid out:
//
//	          x86-64          arm64           riscv64
//	CFA-8     return address
//	CFA-16    rbp
//	          ...             ...             ...
//	SP                        return address  return address
//	SP-8                      x29
//
// At depth 0 there is no frame, and the rule is that of a function's entry.
func (s *site) compiledRule(frameRule *rule.Rule) {
	*frameRule = rule.Entry(s.arch)
	s.loseRegisters(frameRule)
	if moved, ok := s.halfMoved(); ok {
		frameRule.CFA.Offset = moved
		return
	}
	if s.depth <= 0 {
		return
	}
	frameRule.CFA.Offset += s.depth
	if s.hasLink() {
		frameRule.Return = rule.Loc{Kind: rule.AtCFA, Offset: -s.depth}
	}
	switch {
	case s.arch == machine.RISCV64, s.exact && s.savesFramePointer():
	case s.arch == machine.AMD64:
		frameRule.Regs[s.FP] = rule.Loc{Kind: rule.AtCFA, Offset: -16}
	default:
		frameRule.Regs[s.FP] = s.slot(-s.depth-8, -s.depth)
	}
}

// loseRegisters marks those that C would preserve, but Go's callers save themselves.
func (s *site) loseRegisters(frameRule *rule.Rule) {
	for lost := s.CalleeSaved &^ s.kept; lost != 0; lost &= lost - 1 {
		frameRule.Regs[bits.TrailingZeros32(uint32(lost))].Kind = rule.Lost
	}
}

// slot returns the place at an offset from the CFA, given that of the stack
// pointer. arm64 frames keep x29 below the stack pointer, where a place named
// from the CFA would be taken for one that an epilogue has popped.
func (s *site) slot(offset, sp int32) rule.Loc {
	if s.arch == machine.ARM64 && offset < sp {
		return rule.Loc{Kind: rule.AtReg, Reg: s.SP, Offset: offset - sp}
	}
	return rule.Loc{Kind: rule.AtCFA, Offset: offset}
}

// word returns the four bytes at a distance from s, or 0 outside the function.
func (s *site) word(distance int) uint32 {
	at := s.addr - s.Start + uint64(distance)
	if at >= uint64(len(s.code)) || uint64(len(s.code))-at < 4 {
		return 0
	}
	return binary.LittleEndian.Uint32(s.code[at:])
}

// savesFramePointer reports whether s is at the prologue's store of the frame
// pointer, for which the stack pointer has already moved.
func (s *site) savesFramePointer() bool {
	if s.arch == machine.ARM64 {
		return s.word(0) == 0xf81f83fd // stur x29, [sp, #-8]
	}
	// From Go 1.21 it is pushed. The same store with another offset comes before
	// a call to duffzero.
	switch s.word(0) {
	case 0x246c8948: // mov %rbp, n(%rsp), with n of one byte
		return int32(int8(s.word(4))) == s.depth-8
	case 0x24ac8948: // and of four
		return int32(s.word(4)) == s.depth-8
	}
	return false
}

// halfMoved returns the true depth between the two additions that the assembler
// makes of one large move of the stack pointer, where the table has the depth
// from before both. The return address is in the link register there.
func (s *site) halfMoved() (depth int32, ok bool) {
	if !s.exact {
		return 0, false
	}
	first, second := s.word(-4), s.word(0)
	switch s.arch {
	case machine.ARM64: // add sp, sp, #low; add sp, sp, #high, lsl 12
		const mask, addSP, shifted = 0xffc003ff, 0x910003ff, 1 << 22
		if first&mask == addSP && second&mask == addSP|shifted {
			return int32(second >> 10 & 0xfff << 12), true
		}
	case machine.RISCV64: // addi sp, sp, n/2, twice
		const mask, addSP = 0xfffff, 0x10113
		if first&mask == addSP && second&mask == addSP {
			if before, _ := s.Depth(s.addr - 4); before == s.depth {
				return s.depth - int32(first)>>20, true
			}
		}
	}
	return 0, false
}
