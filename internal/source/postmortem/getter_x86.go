package postmortem

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"
)

const (
	amd64RAX, amd64RSP, amd64RBP, amd64RDI = 0, 4, 5, 7

	maxAMD64Instruction = 15
	endbr64             = "\xf3\x0f\x1e\xfa"
)

func isAMD64Division(code []byte) bool {
	insn, err := x86asm.Decode(code, 64)
	return err == nil && (insn.Op == x86asm.DIV || insn.Op == x86asm.IDIV)
}

func (in *interpreter) stepAMD64() {
	code := in.mem.read(in.pc, maxAMD64Instruction)
	if bytes.HasPrefix(code, []byte(endbr64)) {
		in.pc += uint64(len(endbr64))
		return
	}
	insn, err := x86asm.Decode(code, 64)
	hasKnownWidth := insn.MemBytes == 0 || insn.MemBytes == wordSize || insn.Op == x86asm.NOP || insn.Op == x86asm.TEST
	if err != nil || !hasKnownWidth {
		in.failed = true
		return
	}
	in.pc += uint64(insn.Len)
	first, second := insn.Args[0], insn.Args[1]
	switch insn.Op {
	case x86asm.NOP:
	case x86asm.MOV:
		in.setAMD64(first, in.valueAMD64(second))
	case x86asm.LEA:
		in.setAMD64(first, in.addressAMD64(second))
	case x86asm.ADD:
		in.setAMD64(first, in.valueAMD64(first)+in.valueAMD64(second))
		in.hasFlags = false
	case x86asm.SUB:
		in.setAMD64(first, in.valueAMD64(first)-in.valueAMD64(second))
		in.hasFlags = false
	case x86asm.TEST:
		in.failed = insn.MemBytes != 1
		in.test(in.loadByte(in.addressAMD64(first)) & in.valueAMD64(second))
	case x86asm.JE, x86asm.JNE:
		if in.wasZero() == (insn.Op == x86asm.JE) {
			in.pc = in.valueAMD64(first)
		}
	case x86asm.PUSH:
		in.push(in.valueAMD64(first))
	case x86asm.POP:
		in.setAMD64(first, in.pop())
	case x86asm.LEAVE:
		in.regs[amd64RSP] = in.regs[amd64RBP]
		in.regs[amd64RBP] = in.pop()
	case x86asm.CALL:
		target := in.valueAMD64(first)
		in.push(in.pc)
		in.pc = target
	case x86asm.JMP:
		in.pc = in.valueAMD64(first)
	case x86asm.RET:
		in.pc = in.pop()
	default:
		in.failed = true
	}
}

func (in *interpreter) push(v uint64) {
	in.regs[amd64RSP] -= wordSize
	in.store(in.regs[amd64RSP], v)
}

func (in *interpreter) pop() uint64 {
	in.regs[amd64RSP] += wordSize
	return in.load(in.regs[amd64RSP] - wordSize)
}

func (in *interpreter) valueAMD64(arg x86asm.Arg) uint64 {
	switch arg := arg.(type) {
	case x86asm.Imm:
		return uint64(arg)
	case x86asm.Rel:
		return in.pc + uint64(arg)
	case x86asm.Mem:
		return in.load(in.addressAMD64(arg))
	case x86asm.Reg:
		if arg == x86asm.RIP {
			return in.pc
		}
		if x86asm.RAX <= arg && arg <= x86asm.R15 {
			return in.regs[arg-x86asm.RAX]
		}
	}
	in.failed = true
	return 0
}

func (in *interpreter) addressAMD64(arg x86asm.Arg) uint64 {
	m, ok := arg.(x86asm.Mem)
	if !ok || m.Segment != 0 {
		in.failed = true
		return 0
	}
	addr := in.valueAMD64(m.Base) + uint64(int32(m.Disp))
	if m.Index != 0 {
		addr += in.valueAMD64(m.Index) * uint64(m.Scale)
	}
	return addr
}

func (in *interpreter) setAMD64(arg x86asm.Arg, v uint64) {
	reg, isReg := arg.(x86asm.Reg)
	switch {
	case !isReg:
		in.store(in.addressAMD64(arg), v)
	case x86asm.RAX <= reg && reg <= x86asm.R15:
		in.regs[reg-x86asm.RAX] = v
	case x86asm.EAX <= reg && reg <= x86asm.R15L: // mov $literal, %eax
		in.regs[reg-x86asm.EAX] = uint64(uint32(v))
	default:
		in.failed = true
	}
}
