package insn

import (
	"example.com/unspool/machine"
)

// DWARF register numbers (System V x86-64 psABI, figure 3.36).
const (
	rax Reg = iota
	rdx
	rcx
	rbx
	rsi
	rdi
	rbp
	rsp
	r11 Reg = 11
	rip Reg = 16
)

// x86Regs converts the register numbers in instructions to DWARF's.
var x86Regs = [16]Reg{rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, 8, 9, 10, 11, 12, 13, 14, 15}

var x86 = ISA{
	Arch:          machine.AMD64,
	SP:            rsp,
	FP:            rbp,
	Link:          rip,
	AltLink:       Zero,
	Preserved:     []Reg{rbx, rbp, 12, 13, 14, 15},
	Scratch:       1<<rax | 1<<rdx | 1<<rcx | 1<<rsi | 1<<rdi | 0xf<<8, // the last are r8-r11
	ProbeSize:     rax,
	ReturnSlot:    8,
	MinSize:       1,
	SyscallNumber: rax,
	SyscallWrites: 1<<rax | 1<<rcx | 1<<r11,
	Syscalls:      &Syscalls{Exit: 60, ExitGroup: 231, Sigreturn: 15, Clone: 56, Clone3: 435},
	Skim:          decodeX86,
	written:       writtenX86,
}

func decodeX86(e *Effect, code []byte, pc uint64) {
	// Zeros would decode as "add %al, (%rax)", which no compiler emits. They fill gaps.
	if n := countZeros(code); n > 1 {
		e.reset(n)
		e.trap(true)
		return
	}
	var f x86Form
	if !f.parse(code) {
		e.invalid(1)
		return
	}
	e.reset(f.size)
	next := pc + uint64(f.size)
	switch {
	case f.opcodeMap == x86MapOneByte:
		// Each of these reports whether the opcode is one of its own.
		known := f.move(e, next) || f.transfer(e, next) || f.compute(e) || f.pushOrPop(e, next)
		e.Vague = !known
	case f.opcodeMap == x86Map0F && !f.vex:
		f.twoByte(e, next)
	default:
		f.extension(e)
	}
}

// countZeros counts the zeros that start code, up to the most that Effect.Size holds.
func countZeros(code []byte) (n int) {
	for n < min(len(code), 255) && code[n] == 0 {
		n++
	}
	return n
}

// address returns the memory operand as a register and an offset, if it is that simple.
// Here and below, next is the address of the next instruction.
func (f *x86Form) address(next uint64) (base Reg, offset int64, ok bool) {
	switch {
	case f.specialAddress || f.hasIndex:
		return Zero, 0, false
	case f.ripRelative:
		return Zero, int64(next) + f.disp, true
	case f.hasBase:
		return x86Regs[f.rm], f.disp, true
	}
	return Zero, f.disp, true
}

// readRM sets dst to the 64-bit r/m operand.
func (f *x86Form) readRM(e *Effect, dst Reg, next uint64) {
	if f.rmIsRegister() {
		e.add(dst, x86Regs[f.rm], 0)
	} else if base, offset, ok := f.address(next); ok {
		e.load(dst, base, offset)
	} else {
		e.index(dst)
	}
}

// writeRM sets the 64-bit r/m operand to src.
func (f *x86Form) writeRM(e *Effect, src Reg, next uint64) {
	if f.rmIsRegister() {
		e.add(x86Regs[f.rm], src, 0)
	} else if base, offset, ok := f.address(next); ok {
		e.store(src, base, offset)
	}
}

// clobberRM notes that the r/m operand is overwritten.
func (f *x86Form) clobberRM(e *Effect) {
	if f.rmIsRegister() {
		e.clobber(x86Regs[f.rm])
	}
}

// opcodeReg returns the register in the opcode's low three bits.
func (f *x86Form) opcodeReg() Reg { return x86Regs[(f.opcode&7)|(f.rex&rexB)<<3] }

// immediate returns what a 32- or 64-bit register holds once set to f.imm.
func (f *x86Form) immediate() int64 {
	if f.wide() {
		return f.imm
	}
	return int64(uint32(f.imm))
}

func (f *x86Form) move(e *Effect, next uint64) bool {
	r := x86Regs[f.reg]
	switch op := f.opcode; {
	case op == 0x89 && f.wide(): // mov r, r/m
		f.writeRM(e, r, next)
	case op == 0x8b && f.wide(): // mov r/m, r
		f.readRM(e, r, next)
	case op == 0x89: // a narrower mov r, r/m
		f.clobberRM(e)
	case op == 0x8d && f.wide() && !f.rmIsRegister(): // lea
		if base, offset, ok := f.address(next); ok {
			e.add(r, base, offset)
		} else {
			e.index(r)
		}
	case op == 0x8b, op == 0x8d, op == 0x63: // a narrower mov or lea, movslq
		e.clobber(r)
	case op&^7 == 0xb8 && !f.operand16: // mov $imm, r
		e.constant(f.opcodeReg(), f.immediate())
	case op == 0xb0 && f.rex == 0: // mov $imm, %al, with which musl numbers a system call
		e.op(Insert, rax, 0, 8, f.imm&0xff)
	case op == 0xc7 && f.reg == 0 && !f.operand16: // mov $imm, r/m
		if f.rmIsRegister() {
			e.constant(x86Regs[f.rm], f.immediate())
		}
	case op == 0x90 && f.rex&rexB == 0: // nop; with REX.B it is an xchg
		e.Padding = true
	default:
		return false
	}
	return true
}

func (f *x86Form) pushOrPop(e *Effect, next uint64) bool {
	switch op := f.opcode; {
	case op&^7 == 0x50: // push r
		pushX86(e, f.opcodeReg())
	case op == 0x68, op == 0x6a, op == 0x9c: // push $imm, pushf
		pushX86(e, Zero)
	case op == 0xff && f.digit() == 6: // push r/m
		f.readRM(e, Temp, next)
		pushX86(e, Temp)
	case op&^7 == 0x58: // pop r, by way of Temp because r may be rsp
		popX86(e, Temp)
		e.add(f.opcodeReg(), Temp, 0)
	case op == 0x8f && f.digit() == 0: // pop r/m
		popX86(e, Temp)
		f.writeRM(e, Temp, next)
	case op == 0x9d: // popf
		popX86(e, Temp)
	case op == 0xc9: // leave
		e.add(rsp, rbp, 0)
		popX86(e, rbp)
	case op == 0xc8: // enter
		pushX86(e, rbp)
		e.add(rbp, rsp, 0)
		e.clobber(rsp)
	default:
		return false
	}
	if f.operand16 && !f.wide() {
		// This form moves the stack pointer by 2, which no frame survives.
		e.clobber(rsp)
	}
	return true
}

func pushX86(e *Effect, r Reg) {
	e.store(r, rsp, -8)
	e.add(rsp, rsp, -8)
}

func popX86(e *Effect, r Reg) {
	e.load(r, rsp, 0)
	e.add(rsp, rsp, 8)
}

func (f *x86Form) transfer(e *Effect, next uint64) bool {
	switch op := f.opcode; {
	case op&^15 == 0x70: // jcc
		f.branch(e, next)
	case op&^3 == 0xe0: // loop, jrcxz
		e.direct(Branch, next, f.imm)
		e.clobber(rcx)
	case op == 0xe8: // call
		e.direct(Call, next, f.imm)
	case op == 0xe9, op == 0xeb: // jmp
		e.direct(Jump, next, f.imm)
	case op == 0xff && f.digit() == 2: // call *r/m
		f.readRM(e, Temp, next)
		e.indirect(Call, Temp)
	case op == 0xff && f.digit() == 4: // jmp *r/m
		f.readRM(e, Temp, next)
		e.indirect(Jump, Temp)
	case op == 0xc3, op == 0xc2: // ret
		popX86(e, Temp)
		e.indirect(Return, Temp)
	case op == 0xcc: // int3
		e.trap(true)
	case op == 0xf4, op == 0xca, op == 0xcb, op == 0xcf: // hlt, lret, iret
		e.Flow = Trap
	case op == 0xff && (f.digit() == 3 || f.digit() == 5 || f.digit() == 7): // lcall, ljmp, undefined
		e.Flow = Trap
	case op == 0xc7 && f.rmIsRegister() && f.reg == 7: // xbegin
		e.direct(Branch, next, f.imm)
		e.clobber(rax)
	default:
		return false
	}
	return true
}

func (f *x86Form) branch(e *Effect, next uint64) {
	e.direct(Branch, next, f.imm)
	switch f.opcode & 15 {
	case 4: // je
		e.Cond = IfEqual
	case 5: // jne
		e.Cond = IfNotEqual
	}
}

// The arithmetic operations. An opcode below 0x40 has one in bits 3 to 5, and
// opcodes 0x80 to 0x83 have one as their digit.
const (
	x86Add = 0
	x86And = 4
	x86Sub = 5
	x86Xor = 6
	x86Cmp = 7
)

func (f *x86Form) compute(e *Effect) bool {
	op := f.opcode
	isArithmetic := op < 0x40 // the low three bits then give the operands
	switch {
	case op == 0x81, op == 0x83: // $imm, r/m
		if f.rmIsRegister() {
			f.computeWithImmediate(e, f.digit(), x86Regs[f.rm])
		}
	case isArithmetic && op&7 == 5: // $imm, %rax
		f.computeWithImmediate(e, op>>3, rax)
	case isArithmetic && op&7 == 1: // r, r/m
		if f.rmIsRegister() {
			f.computeWithRegister(e, x86Regs[f.rm], x86Regs[f.reg])
		}
	case isArithmetic && op&7 == 3 && f.rmIsRegister(): // r/m, r
		f.computeWithRegister(e, x86Regs[f.reg], x86Regs[f.rm])
	case op == 0xc1, op == 0xd1, op == 0xd3: // shifts and rotations
		f.clobberRM(e)
	default:
		return f.writesNoRegister()
	}
	return true
}

// writesNoRegister knows the commonest such instructions, to spare them the library.
func (f *x86Form) writesNoRegister() bool {
	switch f.opcode {
	case 0x84, 0x85, 0xa8, 0xa9: // test
		return true
	case 0x38, 0x39, 0x3a, 0x3b, 0x3c: // cmp
		return true
	case 0xf6, 0xf7: // test $imm, r/m, among others
		return f.digit() == 0
	case 0x80: // arithmetic on a byte
		return f.digit() == x86Cmp || !f.rmIsRegister()
	case 0x88, 0xc6: // mov of a byte
		return !f.rmIsRegister()
	}
	return false
}

func (f *x86Form) computeWithImmediate(e *Effect, operation uint8, dst Reg) {
	switch {
	case operation == x86Cmp:
		// It writes only the flags.
	case operation == x86Add && f.wide():
		e.add(dst, dst, f.imm)
	case operation == x86Sub && f.wide():
		e.add(dst, dst, -f.imm)
	case operation == x86And && f.wide() && f.imm < 0:
		e.op(Align, dst, dst, Zero, 0)
	default:
		e.clobber(dst)
	}
}

func (f *x86Form) computeWithRegister(e *Effect, dst, src Reg) {
	switch operation := f.opcode >> 3; {
	case operation == x86Cmp:
		e.compare(dst, src)
	case operation == x86Xor && dst == src && !f.operand16:
		e.constant(dst, 0)
	case operation == x86Add && f.wide():
		e.op(Sum, dst, dst, src, 0)
	case operation == x86Sub && f.wide():
		e.op(Diff, dst, dst, src, 0)
	default:
		e.clobber(dst)
	}
}

// twoByte handles the opcodes that follow 0F.
func (f *x86Form) twoByte(e *Effect, next uint64) {
	switch op := f.opcode; {
	case op&^15 == 0x80: // jcc
		f.branch(e, next)
	case op == 0x05: // syscall
		e.Flow = Syscall
	case op == 0x0b, op == 0xb9, op == 0xff: // ud2, ud1, ud0
		e.Flow = Trap
	case op == 0x1f: // a long nop
		e.Padding = true
	case op == 0x1e: // endbr64, or rdssp
		if f.digit() == 1 {
			f.clobberRM(e)
		}
	case op&^15 == 0x40, op == 0xaf, op == 0xb6, op == 0xb7, op == 0xbe, op == 0xbf: // cmov, imul, movzx, movsx
		e.clobber(x86Regs[f.reg])
	case op&^7 == 0x10, op == 0x28, op == 0x29, op == 0x6f, op == 0x7f, op == 0xef:
		// Vector moves and pxor write no general register.
	case op == 0xa0, op == 0xa8: // push %fs, push %gs
		pushX86(e, Zero)
	case op == 0xa1, op == 0xa9: // pop %fs, pop %gs
		popX86(e, Temp)
	default:
		e.Vague = true
	}
}

// extension handles the ADX and BMI instructions, which x86asm does not know.
func (f *x86Form) extension(e *Effect) {
	in0F38 := f.opcodeMap == x86Map0F38
	switch op := f.opcode; {
	case in0F38 && op == 0xf3 && f.vex: // blsr, blsmsk, blsi
		e.clobber(x86Regs[f.vvvv])
	case in0F38 && op == 0xf6 && f.vex: // mulx
		e.clobber(x86Regs[f.vvvv])
		e.clobber(x86Regs[f.reg])
	case in0F38 && op >= 0xf2: // andn, bzhi, pdep, pext, adcx, adox, bextr and the shifts
		e.clobber(x86Regs[f.reg])
	case f.opcodeMap == x86Map0F3A && op == 0xf0: // rorx
		e.clobber(x86Regs[f.reg])
	default:
		e.Vague = true
	}
}
