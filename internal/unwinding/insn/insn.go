// Package insn reduces machine instructions to what they do to a stack frame.
//
// An [ISA] decodes one instruction into an [Effect]: where control goes, a few
// operations on 64-bit values that can be followed (copies, additions, loads,
// stores), and the registers that are overwritten in any other way. Code that
// reasons about frames is written once, over effects.
//
// The classes of instruction that shape frames are read directly, because
// golang.org/x/arch is too slow to sweep a module and rejects or misreads some of
// them. It is asked only which registers the remaining instructions write.
//
// Each architecture has a file with its ISA and its decoder. x86-64 has two more:
// x86form.go splits an instruction into fields, and x86written.go asks the library.
package insn

import "example.com/unspool/internal/unwinding/rule"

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
	Next      Flow = iota // to the next instruction
	Branch                // to the target or to the next instruction
	Jump                  // to the target
	Call                  // to the target, and perhaps back
	Millicode             // a call that links through ISA.AltLink and may move the stack pointer
	Return                // to the target, which should be the return address
	Syscall               // into the kernel, and usually back
	Trap                  // nowhere: the instruction raises a signal
	Invalid               // nowhere: the bytes are not an instruction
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
	Insert              // Imm replaces B bits of Dst, from bit A up; A and B are counts here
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
	Padding bool // the instruction is of a kind that fills the gaps between functions
	Vague   bool // Clobbers is incomplete, as only ISA.Skim leaves it
	numOps  uint8

	Clobbers rule.RegSet // the registers that get a value which no Op describes
	Target   uint64
	ops      [3]Op
}

// Ops returns the operations, in order.
func (e *Effect) Ops() []Op { return e.ops[:e.numOps] }

// Writes returns the registers that e itself overwrites.
func (e *Effect) Writes() rule.RegSet {
	written := e.Clobbers
	for _, op := range e.Ops() {
		written |= 1 << op.Dst
	}
	return written
}

// OnlyStores reports whether e stores a register, and does nothing else.
func (e *Effect) OnlyStores() bool {
	return e.Flow == Next && e.numOps == 1 && e.ops[0].Kind == Store && e.Clobbers == 0
}

// JumpsDirectly reports whether e is a jump or branch to e.Target.
func (e *Effect) JumpsDirectly() bool { return e.Via == Zero && (e.Flow == Jump || e.Flow == Branch) }

// CallsDirectly reports whether e is a call of e.Target.
func (e *Effect) CallsDirectly() bool { return e.Via == Zero && e.Flow == Call }

// Ends reports whether control never goes on to the next instruction.
func (e *Effect) Ends() bool {
	return e.Flow == Jump || e.Flow == Return || e.Flow == Trap || e.Flow == Invalid
}

// reset makes e an instruction that does nothing. It does not clear ops, which would
// cost time for every instruction of a sweep.
func (e *Effect) reset(size int) {
	e.Size = uint8(size)
	e.Flow = Next
	e.Cond = IfOther
	e.Via = Zero
	e.Padding = false
	e.Vague = false
	e.numOps = 0
	e.Clobbers = 0
	e.Target = 0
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

// clobber ignores Temp and Zero, whose bits lie beyond a RegSet.
func (e *Effect) clobber(r Reg) { e.Clobbers |= 1 << r }

func (e *Effect) direct(f Flow, pc uint64, offset int64) {
	e.Flow = f
	e.Target = pc + uint64(offset)
}

func (e *Effect) indirect(f Flow, via Reg) {
	e.Flow = f
	e.Via = via
}

// trap notes an instruction that raises a signal. Linkers fill gaps with some of those.
func (e *Effect) trap(isPadding bool) {
	e.Flow = Trap
	e.Padding = isPadding
}

// invalid notes bytes that are no instruction. A sweep goes on after size of them.
func (e *Effect) invalid(size int) {
	e.reset(size)
	e.Flow = Invalid
}

// signed returns the low n bits of v, sign-extended.
func signed(v uint32, n int) int64 { return int64(int32(v<<(32-n)) >> (32 - n)) }
