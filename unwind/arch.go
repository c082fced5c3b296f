package unwind

import (
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// wordSize is the size of an address and of a saved register, on every architecture.
const wordSize = 8

// maxUsualRegister is at least the highest DWARF number that a compiler's rules read.
const maxUsualRegister = 47

// An architecture holds all that this package knows about one. No other file names
// an architecture. Which registers are SP, FP and the link register is in rule.ABI.
type architecture struct {
	signal signalFrame
	clone  cloneCall

	// record is the rule that follows the frame pointer. leafRecord is the one for a
	// leaf whose record is different, or nil.
	record     *frameRule
	leafRecord *frameRule

	// maxPrologue is how many bytes into a generated function the frame record may
	// still be unmade, with nothing else on the stack. pushedRecord is the rule for
	// when the record is on the stack but FP does not point to it yet, or nil.
	maxPrologue  uint64
	pushedRecord *frameRule

	// vectorLength is the register on which the size of a frame may depend, or 0.
	vectorLength machine.Reg

	// signing is nil unless return addresses may be signed.
	signing *pointerSigning
}

// A pointerSigning says which bits of an address can hold a signature.
type pointerSigning struct {
	kernelBit      uint64 // is set in the kernel's addresses, whatever their signature
	minAddressBits int    // the smallest address space that Linux is commonly built for
}

var architectures = [...]architecture{
	machine.AMD64: {
		signal: signalFrame{
			trampolines: []trampoline{
				{"\x48\xc7\xc0\x0f\x00\x00\x00", "\x0f\x05"}, // mov $15, %rax; syscall
				{"\xb8\x0f\x00\x00\x00", "\x0f\x05"},         // mov $15, %eax; syscall
			},
			// struct sigcontext has r8-r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip.
			regs:       []machine.Reg{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7},
			regsOffset: 40,
			pcOffset:   168,
		},
		clone: cloneCall{
			// The result overwrites the call's number in rax, so that is matched in the code.
			code: []string{
				"\xb8\x38\x00\x00\x00\x0f\x05", // mov $56, %eax; syscall
				"\xb8\xb3\x01\x00\x00\x0f\x05", // mov $435, %eax; syscall
			},
			result:     0, // rax
			secondArg:  4, // rsi
			outsideFDE: true,
		},
		record: recordRule(machine.AMD64, recordSize),
		// V8 and the JVM start a function with a check, of 14 and of 7 bytes.
		maxPrologue:  16,
		pushedRecord: amd64PushedRecord(),
	},

	machine.ARM64: {
		signal: signalFrame{
			trampolines: []trampoline{{"\x68\x11\x80\xd2", "\x01\x00\x00\xd4"}}, // mov x8, #139; svc #0
			regsOffset:  312,
			pcOffset:    568,
		},
		clone: cloneCall{
			code:      []string{"\x01\x00\x00\xd4"}, // svc #0
			numbers:   genericCloneNumbers,
			numberReg: 8, // x8
			result:    0, // x0
			secondArg: 1, // x1
		},
		record:       arm64Record(),
		vectorLength: 46, // vg, which SVE code needs
		signing:      &pointerSigning{kernelBit: 1 << 55, minAddressBits: 39},
	},

	machine.RISCV64: {
		signal: signalFrame{
			trampolines: []trampoline{{"\x93\x08\xb0\x08", "\x73\x00\x00\x00"}}, // li a7, 139; ecall
			regsOffset:  304,
			pcOffset:    304, // The PC takes the place of x0.
		},
		clone: cloneCall{
			code:      []string{"\x73\x00\x00\x00"}, // ecall
			numbers:   genericCloneNumbers,
			numberReg: 17, // a7
			result:    10, // a0
			secondArg: 11, // a1
		},
		record:     recordRule(machine.RISCV64, 0), // s0 points just past the record.
		leafRecord: riscvLeafRecord(),
	},
}

// genericCloneNumbers are those of clone and clone3 in Linux's asm-generic/unistd.h.
var genericCloneNumbers = []uint64{220, 435}

// archOf returns what is known about a, which is nothing if it is not supported.
func archOf(a machine.Arch) *architecture {
	if int(a) >= len(architectures) {
		a = 0
	}
	return &architectures[a]
}

// amd64PushedRecord returns the rule between "push %rbp" and "mov %rsp, %rbp",
// where it is SP that points to the record.
func amd64PushedRecord() *frameRule {
	r := recordRule(machine.AMD64, recordSize)
	r.CFA.Reg = rule.ABIOf(machine.AMD64).SP
	return r
}

// arm64Record returns a rule that loses SP: the record may lie anywhere in its
// frame, so it does not show where the frame ends. See recoverSP.
func arm64Record() *frameRule {
	r := recordRule(machine.ARM64, recordSize)
	r.Regs[rule.ABIOf(machine.ARM64).SP].Kind = rule.Lost
	return r
}

// riscvLeafRecord returns the rule of a leaf from GCC, which leaves the return
// address in ra, and saves s0 where other functions save ra:
//
//	addi sp, sp, -16
//	sd   s0, 8(sp)
//	addi s0, sp, 16
func riscvLeafRecord() *frameRule {
	abi := rule.ABIOf(machine.RISCV64)
	r := recordRule(machine.RISCV64, 0)
	r.Return = rule.Loc{Kind: rule.RegPlus, Reg: abi.Link}
	r.Regs[abi.FP].Offset = -wordSize
	return r
}
