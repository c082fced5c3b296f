package machine

// The numbers are those of the x86-64 psABI, "DWARF Register Number Mapping".
var x86 = layout{
	name:       "x86-64",
	otherNames: []string{"x86_64", "amd64"},

	regNames: []string{
		"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
		"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
	},
	aliases: map[string]Reg{"rip": 16, "pc": 16, "sp": 7, "fp": 6},
	sp:      7,
	pc:      16,
	pcName:  "rip",

	vectorLength: noReg,

	// enum perf_event_x86_regs: ax bx cx dx si di bp sp ip flags cs ss ds es fs gs r8-r15.
	perf: []Reg{
		0, 3, 2, 1, 4, 5, 6, 7, noReg, noReg, noReg, noReg, noReg, noReg, noReg, noReg,
		8, 9, 10, 11, 12, 13, 14, 15,
	},
	perfPC: 8,

	// struct user_regs_struct: r15-r12 bp bx r11-r8 ax cx dx si di orig_ax ip cs flags sp,
	// then segment registers, which are not required.
	ptrace:   []Reg{15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, noReg, noReg, noReg, noReg, 7},
	ptracePC: 16,
}
