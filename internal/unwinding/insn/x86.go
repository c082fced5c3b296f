package insn

import (
	"golang.org/x/arch/x86/x86asm"

	"example.com/unspool/internal/unwinding/rule"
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
	Arch: machine.AMD64,
	SP:   rsp, FP: rbp, Link: rip, AltLink: Zero,
	Preserved:     []Reg{rbx, rbp, 12, 13, 14, 15},
	Scratch:       1<<rax | 1<<rdx | 1<<rcx | 1<<rsi | 1<<rdi | 0xf<<8,
	ReturnSlot:    8,
	MinSize:       1,
	SyscallNumber: rax,
	SyscallWrites: 1<<rax | 1<<rcx | 1<<r11,
	Syscalls:      &Syscalls{Exit: 60, ExitGroup: 231, Sigreturn: 15, Clone: 56, Clone3: 435},
	Skim:          decodeX86,
	written:       writtenX86,
}

func decodeX86(e *Effect, code []byte, pc uint64) {
	if n := zeroFill(code); n > 1 {
		e.reset(n)
		e.Flow, e.Padding = Trap, true
		return
	}
	var f x86Form
	if !f.parse(code) {
		e.reset(1)
		e.Flow = Invalid
		return
	}
	e.reset(f.size)
	next := pc + uint64(f.size)
	switch {
	case f.table == 0:
		e.Vague = !f.moves(e, next) && !f.transfers(e, next) && !f.computes(e) && !f.pushes(e, next)
	case f.table == 1 && !f.vex:
		f.twoByte(e, next)
	default:
		f.extension(e)
	}
}

func zeroFill(code []byte) (n int) {
	for n < min(len(code), 255) && code[n] == 0 {
		n++
	}
	return n
}

// address returns the memory operand as a register and an offset, if it is that.
func (f *x86Form) address(next uint64) (base Reg, offset int64, ok bool) {
	switch {
	case f.far || f.hasIndex:
		return Zero, 0, false
	case f.relative:
		return Zero, int64(next) + f.disp, true
	case f.hasBase:
		return x86Regs[f.rm], f.disp, true
	}
	return Zero, f.disp, true
}

// read sets dst to the 64-bit r/m operand.
func (f *x86Form) read(e *Effect, dst Reg, next uint64) {
	if f.mod == 3 {
		e.add(dst, x86Regs[f.rm], 0)
	} else if base, offset, ok := f.address(next); ok {
		e.load(dst, base, offset)
	} else {
		e.index(dst)
	}
}

// write sets the 64-bit r/m operand to src.
func (f *x86Form) write(e *Effect, src Reg, next uint64) {
	if f.mod == 3 {
		e.add(x86Regs[f.rm], src, 0)
	} else if base, offset, ok := f.address(next); ok {
		e.store(src, base, offset)
	}
}

// clobberRM notes that the r/m operand is overwritten.
func (f *x86Form) clobberRM(e *Effect) {
	if f.mod == 3 {
		e.clobber(x86Regs[f.rm])
	}
}

// embedded returns the register in the opcode's low bits.
func (f *x86Form) embedded() Reg { return x86Regs[f.opcode&7|f.rex&rexB<<3] }

// immediate returns what a 32- or 64-bit register holds once set to f.imm.
func (f *x86Form) immediate() int64 {
	if f.wide() {
		return f.imm
	}
	return int64(uint32(f.imm))
}

func (f *x86Form) moves(e *Effect, next uint64) bool {
	r := x86Regs[f.reg]
	switch op := f.opcode; {
	case op == 0x89 && f.wide():
		f.write(e, r, next)
	case op == 0x8b && f.wide():
		f.read(e, r, next)
	case op == 0x89:
		f.clobberRM(e)
	case op == 0x8d && f.wide() && f.mod != 3: // lea
		if base, offset, ok := f.address(next); ok {
			e.add(r, base, offset)
		} else {
			e.index(r)
		}
	case op == 0x8b, op == 0x8d, op == 0x63:
		e.clobber(r)
	case op&^7 == 0xb8 && !f.short:
		e.constant(f.embedded(), f.immediate())
	case op == 0xb0 && f.rex == 0: // mov al, as musl numbers a system call
		e.op(Insert, rax, 0, 8, f.imm&0xff)
	case op == 0xc7 && f.reg == 0 && !f.short:
		if f.mod == 3 {
			e.constant(x86Regs[f.rm], f.immediate())
		}
	case op == 0x90 && f.rex&rexB == 0:
		e.Padding = true
	default:
		return false
	}
	return true
}

func (f *x86Form) pushes(e *Effect, next uint64) bool {
	switch op := f.opcode; {
	case op&^7 == 0x50:
		pushX86(e, f.embedded())
	case op == 0x68, op == 0x6a, op == 0x9c: // an immediate, the flags
		pushX86(e, Zero)
	case op == 0xff && f.reg&7 == 6:
		f.read(e, Temp, next)
		pushX86(e, Temp)
	case op&^7 == 0x58:
		popX86(e, Temp)
		e.add(f.embedded(), Temp, 0)
	case op == 0x8f && f.reg&7 == 0:
		popX86(e, Temp)
		f.write(e, Temp, next)
	case op == 0x9d:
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
	if f.short && !f.wide() { // moves the stack pointer by 2, which no frame survives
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

func (f *x86Form) transfers(e *Effect, next uint64) bool {
	switch op := f.opcode; {
	case op&^15 == 0x70:
		f.branch(e, next)
	case op&^3 == 0xe0: // loop, jrcxz
		e.direct(Branch, next, f.imm)
		e.clobber(rcx)
	case op == 0xe8:
		e.direct(Call, next, f.imm)
	case op == 0xe9, op == 0xeb:
		e.direct(Jump, next, f.imm)
	case op == 0xff && f.reg&7 == 2:
		f.read(e, Temp, next)
		e.indirect(Call, Temp)
	case op == 0xff && f.reg&7 == 4:
		f.read(e, Temp, next)
		e.indirect(Jump, Temp)
	case op == 0xc3, op == 0xc2:
		popX86(e, Temp)
		e.indirect(Return, Temp)
	case op == 0xcc:
		e.Flow, e.Padding = Trap, true
	case op == 0xf4, op == 0xca, op == 0xcb, op == 0xcf, op == 0xff && f.reg&7 >= 3 && f.reg&1 == 1:
		e.Flow = Trap // hlt, and transfers to other segments
	case op == 0xc7 && f.mod == 3 && f.reg == 7: // xbegin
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
	case 4:
		e.Cond = IfEqual
	case 5:
		e.Cond = IfNotEqual
	}
}

// The arithmetic operations, as opcodes and ModRM number them.
const (
	x86Add = 0
	x86And = 4
	x86Sub = 5
	x86Xor = 6
	x86Cmp = 7
)

func (f *x86Form) computes(e *Effect) bool {
	switch op := f.opcode; {
	case op == 0x81, op == 0x83:
		if f.mod == 3 {
			f.withImmediate(e, f.reg&7, x86Regs[f.rm])
		}
	case op < 0x40 && op&7 == 5:
		f.withImmediate(e, op>>3, rax)
	case op < 0x40 && op&7 == 1:
		if f.mod == 3 {
			f.withRegister(e, x86Regs[f.rm], x86Regs[f.reg])
		}
	case op < 0x40 && op&7 == 3 && f.mod == 3:
		f.withRegister(e, x86Regs[f.reg], x86Regs[f.rm])
	case op == 0x84, op == 0x85, op == 0xa8, op == 0xa9, op >= 0x38 && op <= 0x3c: // test, cmp
	case op == 0x80 && f.reg&7 == x86Cmp, (op == 0xf6 || op == 0xf7) && f.reg&7 == 0:
	case (op == 0x80 || op == 0x88 || op == 0xc6) && f.mod != 3: // bytes in memory
	case op == 0xc1, op == 0xd1, op == 0xd3: // shifts
		f.clobberRM(e)
	default:
		return false
	}
	return true
}

func (f *x86Form) withImmediate(e *Effect, operation uint8, dst Reg) {
	switch {
	case operation == x86Cmp:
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

func (f *x86Form) withRegister(e *Effect, dst, src Reg) {
	switch operation := f.opcode >> 3; {
	case operation == x86Cmp:
		e.compare(dst, src)
	case operation == x86Xor && dst == src && !f.short:
		e.constant(dst, 0)
	case operation == x86Add && f.wide():
		e.op(Sum, dst, dst, src, 0)
	case operation == x86Sub && f.wide():
		e.op(Diff, dst, dst, src, 0)
	default:
		e.clobber(dst)
	}
}

func (f *x86Form) twoByte(e *Effect, next uint64) {
	switch op := f.opcode; {
	case op&^15 == 0x80:
		f.branch(e, next)
	case op == 0x05:
		e.Flow = Syscall
	case op == 0x0b, op == 0xb9, op == 0xff: // ud2, ud1, ud0
		e.Flow = Trap
	case op == 0x1f:
		e.Padding = true
	case op == 0x1e: // endbr64, or rdssp
		if f.reg&7 == 1 {
			f.clobberRM(e)
		}
	case op&^15 == 0x40, op == 0xaf, op == 0xb6, op == 0xb7, op == 0xbe, op == 0xbf: // cmov, imul, movzx, movsx
		e.clobber(x86Regs[f.reg])
	case op&^7 == 0x10, op == 0x28, op == 0x29, op == 0x6f, op == 0x7f, op == 0xef: // vector moves, pxor
	case op == 0xa0, op == 0xa8: // push fs, gs
		pushX86(e, Zero)
	case op == 0xa1, op == 0xa9:
		popX86(e, Temp)
	default:
		e.Vague = true
	}
}

// extension handles the ADX and BMI instructions, which x86asm does not know.
func (f *x86Form) extension(e *Effect) {
	switch op := f.opcode; {
	case f.table == 2 && op == 0xf3 && f.vex: // blsr, blsmsk, blsi
		e.clobber(x86Regs[f.vvvv])
	case f.table == 2 && op == 0xf6 && f.vex: // mulx
		e.clobber(x86Regs[f.vvvv])
		e.clobber(x86Regs[f.reg])
	case f.table == 2 && op >= 0xf2, f.table == 3 && op == 0xf0:
		e.clobber(x86Regs[f.reg])
	default:
		e.Vague = true
	}
}

func writtenX86(code []byte) rule.RegSet {
	var padded x86Window // x86asm's AVX decoder may read past a short input
	copy(padded[:], code)
	inst, err := x86asm.Decode(padded[:], 64)
	if err != nil {
		return 0
	}
	first := x86Register(inst.Args[0])
	switch inst.Op {
	case x86asm.CMP, x86asm.TEST, x86asm.BT:
		return 0
	case x86asm.XCHG, x86asm.XADD:
		return first | x86Register(inst.Args[1])
	case x86asm.CMPXCHG:
		return first | 1<<rax
	case x86asm.CPUID:
		return 1<<rax | 1<<rbx | 1<<rcx | 1<<rdx
	case x86asm.IMUL, x86asm.MUL, x86asm.DIV, x86asm.IDIV:
		if inst.Args[1] != nil {
			return first
		}
		return 1<<rax | 1<<rdx
	case x86asm.CBW, x86asm.CWDE, x86asm.CDQE, x86asm.LAHF, x86asm.XLATB:
		return 1 << rax
	case x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		return 1 << rdx
	case x86asm.RDTSC, x86asm.RDTSCP, x86asm.XGETBV, x86asm.CMPXCHG8B, x86asm.CMPXCHG16B:
		return 1<<rax | 1<<rcx | 1<<rdx
	case x86asm.PCMPISTRI, x86asm.PCMPESTRI:
		return 1 << rcx
	}
	if op := inst.Opcode >> 24; op >= 0xa4 && op <= 0xaf && op&^1 != 0xa8 { // string instructions
		return first | 1<<rcx | 1<<rsi | 1<<rdi
	}
	return first
}

// x86Register returns the general register of which arg is a part, if any.
func x86Register(arg x86asm.Arg) rule.RegSet {
	switch r, _ := arg.(x86asm.Reg); {
	case r >= x86asm.AL && r <= x86asm.BL:
		return 1 << x86Regs[r-x86asm.AL]
	case r >= x86asm.AH && r <= x86asm.R15B: // AH to BH, then SPB and the rest in order
		return 1 << x86Regs[r-x86asm.AH]
	case r >= x86asm.AX && r <= x86asm.R15:
		return 1 << x86Regs[(r-x86asm.AX)%16]
	}
	return 0
}
