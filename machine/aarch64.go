package machine

// The numbers are those of "DWARF for the Arm 64-bit Architecture".
var aarch64 = layout{
	name:       "arm64",
	otherNames: []string{"aarch64"},

	regNames: append(numbered(31), "sp"),
	aliases:  map[string]Reg{"fp": 29, "lr": 30, "ip0": 16, "ip1": 17, "pc": 32, "vg": 46},
	sp:       31,
	pc:       32,
	pcName:   "pc",

	vectorLength:     46,
	vectorLengthName: "vg",

	// enum perf_event_arm_regs: x0-x30 sp pc, a gap, and vg at bit 46.
	perf:   inOrder(47),
	perfPC: 32,

	// struct user_pt_regs: x0-x30 sp pc.
	ptrace:   inOrder(33),
	ptracePC: 32,
}
