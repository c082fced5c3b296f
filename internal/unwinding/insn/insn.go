// Package insn reduces machine instructions to what they do to a stack frame.
//
// An [ISA] decodes one instruction into an [Effect]: where control goes, a few
// operations on 64-bit values that can be followed (copies, additions, loads,
// stores), and the registers that are overwritten in any other way. Code that
// reasons about frames is written once, over effects.
//
// The classes of instruction that shape frames are read directly. The long
// tail goes to golang.org/x/arch, to learn which registers it writes.
package insn

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A Reg is a general register by its DWARF number, or Temp or Zero.
type Reg uint8

// The registers that no machine has.
const (
	Temp    Reg = 32 + iota // carries a value between the operations of one instruction
	Zero                    // reads as 0 and ignores writes
	NumRegs = 32 + iota
)

// A Flow is where control goes after an instruction.
type Flow uint8

// The kinds of Flow.
const (
	Next      Flow = iota
	Branch         // to the target or to the next instruction
	Jump           // to the target
	Call           // to the target, and perhaps back
	Millicode      // a call that links through ISA.AltLink and may move the stack pointer
	Return         // to the target, which should be the return address
	Syscall
	Trap    // nowhere
	Invalid // the bytes are no instruction
)

// A Condition is when a branch is taken, as far as it matters to a frame.
type Condition uint8

// The kinds of Condition.
const (
	IfOther Condition = iota
	IfEqual
	IfNotEqual
)

// A Kind is what an Op does.
type Kind uint8

// The kinds of Op.
const (
	Add     Kind = iota // Dst = A + Imm
	Sum                 // Dst = A + B
	Diff                // Dst = A - B
	Align               // Dst = A, with some bits cleared
	Insert              // the B bits of Dst from bit A = Imm
	Index               // Dst = an element of a table, or its address
	Load                // Dst = *(A + Imm)
	Store               // *(A + Imm) = B
	Shift               // Dst = A << Imm
	Compare             // the next branch tests A against B
)

// An Op is one step of an Effect.
type Op struct {
	Kind      Kind
	Dst, A, B Reg
	Imm       int64
}

// An Effect is one instruction. It does its Ops, then its Clobbers, then its Flow.
type Effect struct {
	Size    uint8 // at least 1
	Flow    Flow
	Cond    Condition
	Via     Reg  // control goes to Via + Target; Zero for a direct transfer
	Padding bool // the kind of instruction that fills gaps
	Vague   bool // Clobbers is incomplete; only after ISA.Skim
	numOps  uint8

	Clobbers rule.RegSet
	Target   uint64
	ops      [3]Op
}

// Ops returns the operations, in order.
func (e *Effect) Ops() []Op { return e.ops[:e.numOps] }

// JumpsDirectly reports whether e is a jump or branch to e.Target.
func (e *Effect) JumpsDirectly() bool { return e.Via == Zero && (e.Flow == Jump || e.Flow == Branch) }

// Ends reports whether control never goes on to the next instruction.
func (e *Effect) Ends() bool { return e.Flow == Jump || e.Flow == Return || e.Flow >= Trap }

func (e *Effect) reset(size int) {
	e.Size, e.Flow, e.Cond, e.Via = uint8(size), Next, IfOther, Zero
	e.Padding, e.Vague, e.numOps, e.Target, e.Clobbers = false, false, 0, 0, 0
}

func (e *Effect) op(kind Kind, dst, a, b Reg, imm int64) {
	e.ops[e.numOps] = Op{kind, dst, a, b, imm}
	e.numOps++
}

func (e *Effect) add(dst, a Reg, imm int64)         { e.op(Add, dst, a, Zero, imm) }
func (e *Effect) constant(dst Reg, imm int64)       { e.op(Add, dst, Zero, Zero, imm) }
func (e *Effect) load(dst, base Reg, offset int64)  { e.op(Load, dst, base, Zero, offset) }
func (e *Effect) store(src, base Reg, offset int64) { e.op(Store, Zero, base, src, offset) }
func (e *Effect) compare(a, b Reg)                  { e.op(Compare, Zero, a, b, 0) }
func (e *Effect) index(dst Reg)                     { e.op(Index, dst, Zero, Zero, 0) }
func (e *Effect) clobber(r Reg)                     { e.Clobbers |= 1 << r } // Temp and Zero are shifted out

func (e *Effect) direct(f Flow, pc uint64, offset int64) { e.Flow, e.Target = f, pc+uint64(offset) }
func (e *Effect) indirect(f Flow, via Reg)               { e.Flow, e.Via = f, via }

// An ISA is an instruction set with its calling convention.
type ISA struct {
	Arch         machine.Arch
	SP, FP, Link Reg   // on x86-64, Link is rip's column and never holds a value
	AltLink      Reg   // of millicode calls, or Zero
	Preserved    []Reg // by a callee, for its caller
	Scratch      rule.RegSet
	ReturnSlot   int64 // bytes that a call pushes
	RecordOffset int64 // from the saved frame pointer to where the new one points
	MinSize      int   // of an instruction

	// OmitsEpilogues says that a current compiler's unwind tables describe
	// prologues only.
	OmitsEpilogues bool

	SyscallNumber Reg
	SyscallWrites rule.RegSet
	Syscalls      *Syscalls

	// Skim is Decode without the slow part: it may leave e Vague.
	Skim func(e *Effect, code []byte, pc uint64)
	// written finds the registers that a vague instruction writes.
	written func(code []byte) rule.RegSet
}

// Syscalls holds the numbers of the Linux system calls that affect control flow.
type Syscalls struct{ Exit, ExitGroup, Sigreturn, Clone, Clone3 int64 }

var genericSyscalls = Syscalls{Exit: 93, ExitGroup: 94, Sigreturn: 139, Clone: 220, Clone3: 435}

// Of returns the ISA of a, or nil if a is no supported architecture.
func Of(a machine.Arch) *ISA {
	switch a {
	case machine.AMD64:
		return &x86
	case machine.ARM64:
		return &aarch64
	case machine.RISCV64:
		return &riscv
	}
	return nil
}

// Decode fills e from the instruction that starts code, whose address is pc.
// It is safe for concurrent use.
func (isa *ISA) Decode(e *Effect, code []byte, pc uint64) {
	if isa.Skim(e, code, pc); e.Vague {
		e.Clobbers, e.Vague = isa.written(code), false
	}
}

// signed returns the low n bits of v, sign-extended.
func signed(v uint32, n int) int64 { return int64(int32(v<<(32-n)) >> (32 - n)) }
