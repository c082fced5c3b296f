package rule

import (
	"math/bits"

	"example.com/unspool/machine"
)

// A RegSet has a bit for each general register, by DWARF number.
type RegSet uint32

// Has reports whether r is in s.
func (s RegSet) Has(r machine.Reg) bool { return s>>r&1 != 0 }

// ForgetIn makes each register of s unknown in regs.
func (s RegSet) ForgetIn(regs *machine.Regs) {
	for rest := s; rest != 0; rest &= rest - 1 {
		regs.Forget(machine.Reg(bits.TrailingZeros32(uint32(rest))))
	}
}

// An ABI says which registers make a frame.
type ABI struct {
	SP, FP      machine.Reg
	Link        machine.Reg // receives a call's return address; on x86-64, the column of rip
	NumRegs     int         // general registers are 0 to NumRegs-1
	CalleeSaved RegSet      // without SP
	RedZone     uint64      // bytes below SP that a signal leaves alone

	// VectorLength is the register on which the size of a frame may depend, or 0.
	VectorLength machine.Reg
}

// General returns all the general registers.
func (a *ABI) General() RegSet { return 1<<a.NumRegs - 1 }

// HasLinkRegister reports whether a call leaves its return address in a register,
// and does not push it.
func (a *ABI) HasLinkRegister() bool { return int(a.Link) < a.NumRegs }

// regRange returns the set of the registers from first to last.
func regRange(first, last machine.Reg) RegSet { return 1<<(last+1) - 1<<first }

// abis holds all that this package knows about each architecture.
var abis = [...]ABI{
	machine.AMD64: {
		SP: 7, FP: 6, Link: 16, NumRegs: 16,
		CalleeSaved: 1<<3 | 1<<6 | regRange(12, 15), // rbx, rbp and r12-r15
		RedZone:     128,
	},
	machine.ARM64: {
		SP: 31, FP: 29, Link: 30, NumRegs: 32,
		CalleeSaved:  regRange(19, 29),
		VectorLength: 46, // vg
	},
	machine.RISCV64: {
		SP: 2, FP: 8, Link: 1, NumRegs: 32,
		// These are gp and tp, which no function changes, then s0-s1 and s2-s11.
		CalleeSaved:  regRange(3, 4) | regRange(8, 9) | regRange(18, 27),
		VectorLength: 7202, // vlenb
	},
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
