package unwind

import (
	"strings"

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
	signal     signalFrame
	clone      cloneCall
	fiberRoots []fiberRoot

	// record is the rule that follows the frame pointer. leafRecord is the one for a
	// leaf whose record is different, or nil.
	record     *frameRule
	leafRecord *frameRule

	// maxPrologue is how many bytes into a generated function the frame record may
	// still be unmade, with nothing else on the stack. pushedRecord is the rule for
	// when the record is on the stack but FP does not point to it yet, or nil.
	maxPrologue  uint64
	pushedRecord *frameRule

	// vectorFramesHaveRecords says that a function whose frame holds scalable
	// vectors also makes a frame record.
	vectorFramesHaveRecords bool

	// hasExitWalk says that package exitwalk reads its code.
	hasExitWalk bool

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
		fiberRoots: []fiberRoot{
			// mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
			{code: "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"},
			// The same after endbr64.
			{code: "\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"},
			// mov %rbx, %rsp; pop %rdi; test %rdi, %rdi
			{code: "\x48\x89\xdc\x5f\x48\x85\xff"},
		},
		record:      recordRule(machine.AMD64, recordSize),
		hasExitWalk: true,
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
		fiberRoots: []fiberRoot{
			arm64FiberRoot(""),
			arm64FiberRoot("\x1f\x20\x03\xd5"), // nop
			arm64FiberRoot("\x5f\x24\x03\xd5"), // bti c
		},
		record:                  arm64Record(),
		vectorFramesHaveRecords: true,
		signing:                 &pointerSigning{kernelBit: 1 << 55, minAddressBits: 39},
	},

	machine.RISCV64: {
		signal: signalFrame{
			trampolines: []trampoline{
				{"\x93\x08\xb0\x08", "\x73\x00\x00\x00"}, // li a7, 139; ecall
				// A vDSO that is built for control-flow integrity starts with "lpad 0".
				{"\x17\x00\x00\x00\x93\x08\xb0\x08", "\x73\x00\x00\x00"},
			},
			regsOffset: 304,
			pcOffset:   304, // The PC takes the place of x0.
		},
		clone: cloneCall{
			code:      []string{"\x73\x00\x00\x00"}, // ecall
			numbers:   genericCloneNumbers,
			numberReg: 17, // a7
			result:    10, // a0
			secondArg: 11, // a1
		},
		fiberRoots: []fiberRoot{{
			// jalr s1; mv a0, s2; beqz s2, 1f; jal __setcontext; 1:
			code:     "\x82\x94\x4a\x85\x63\x04\x09\x00\xef\x00\x00\x00",
			operands: "\x00\x00\x00\x00\x00\x00\x00\x00\x00\xf0\xff\xff",
			returnAt: 2,
		}},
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

// arm64FiberRoot returns glibc's __startcontext, after the given landing pad:
//
//	mov  x0, x19
//	cbnz x0, __setcontext
//	b    exit
func arm64FiberRoot(pad string) fiberRoot {
	return fiberRoot{
		code:        pad + "\xe0\x03\x13\xaa\x00\x00\x00\xb5\x00\x00\x00\x14",
		operands:    strings.Repeat("\x00", len(pad)+4) + "\xe0\xff\xff\x00\xff\xff\xff\x03",
		commonplace: true,
	}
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
