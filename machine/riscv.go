package machine

// vlenb is the size of a vector register in bytes. The control and status
// registers are numbered from 4096.
const vlenb = 4096 + 0xc22

// The numbers are those of the RISC-V psABI, "DWARF Register Numbers".
var riscv = layout{
	name: "riscv64",

	regNames: numbered(32),
	aliases: map[string]Reg{
		"zero": 0, "ra": 1, "lr": 1, "sp": 2, "gp": 3, "tp": 4, "t0": 5, "t1": 6, "t2": 7,
		"s0": 8, "fp": 8, "s1": 9,
		"a0": 10, "a1": 11, "a2": 12, "a3": 13, "a4": 14, "a5": 15, "a6": 16, "a7": 17,
		"s2": 18, "s3": 19, "s4": 20, "s5": 21, "s6": 22, "s7": 23, "s8": 24, "s9": 25, "s10": 26, "s11": 27,
		"t3": 28, "t4": 29, "t5": 30, "t6": 31,
		"vlenb": vlenb,
	},
	sp: 2,
	pc: noReg,

	vectorLength:     vlenb,
	vectorLengthName: "vlenb",

	// Both orders are pc, x1-x31: the program counter takes the place of x0.
	perf:     inOrder(32),
	perfPC:   0,
	ptrace:   inOrder(32),
	ptracePC: 0,
}
