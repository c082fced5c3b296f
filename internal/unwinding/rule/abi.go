package rule

import "example.com/unspool/machine"

// A RegSet has a bit for each general register, by DWARF number.
type RegSet uint32

// Has reports whether r is in s.
func (s RegSet) Has(r machine.Reg) bool { return s>>r&1 != 0 }

// An ABI says which registers make a frame.
type ABI struct {
	SP, FP      machine.Reg
	Link        machine.Reg // receives a call's return address; on x86-64, the column of rip
	NumRegs     int         // general registers are 0 to NumRegs-1
	CalleeSaved RegSet      // without SP
	RedZone     uint64      // bytes below SP that a signal leaves alone
}

// General returns all the general registers.
func (a *ABI) General() RegSet { return 1<<a.NumRegs - 1 }

var abis = [...]ABI{
	// rbx, rbp, r12-r15.
	machine.AMD64: {SP: 7, FP: 6, Link: 16, NumRegs: 16, CalleeSaved: 1<<3 | 1<<6 | 0xf<<12, RedZone: 128},
	// x19-x29.
	machine.ARM64: {SP: 31, FP: 29, Link: 30, NumRegs: 32, CalleeSaved: 0x7ff << 19},
	// gp and tp, which no function changes, and s0-s11.
	machine.RISCV64: {SP: 2, FP: 8, Link: 1, NumRegs: 32, CalleeSaved: 3<<3 | 3<<8 | 0x3ff<<18},
}

// ABIOf returns the ABI of a, or nil if a is no supported architecture.
func ABIOf(a machine.Arch) *ABI {
	if a == 0 || int(a) >= len(abis) {
		return nil
	}
	return &abis[a]
}

// DefaultPACMask is the bits of an arm64 return address that may hold a
// signature, where addresses have the usual 48 bits.
const DefaultPACMask uint64 = 0xffff << 48
