// Package machine describes a stopped thread's registers and memory.
//
// The target is independent of the host: every [Arch] works everywhere.
// Registers go by their DWARF numbers, and [PerfRegs] and [PtraceRegs] convert
// from the orders in which Linux hands them out.
package machine

import (
	"fmt"
	"strconv"
	"strings"
)

// Arch is a target architecture, independent of the host's.
type Arch uint8

// The supported architectures.
const (
	AMD64 Arch = iota + 1
	ARM64
	RISCV64
)

// Reg is a DWARF register number.
type Reg uint16

// noReg stands for a register that is of no use here, or has no number.
const noReg Reg = 0xffff

// A layout is all that this package knows of one architecture.
type layout struct {
	name    string
	names   []string       // the general registers, by DWARF number
	aliases map[string]Reg // other names, and registers that are not general
	sp      Reg
	pc      Reg // noReg if DWARF has none
	vg      Reg // the SVE vector length, or noReg

	// The registers in the kernel's two orders, and the place of the program
	// counter in each.
	perf, ptrace     []Reg
	perfPC, ptracePC int
}

var layouts = [...]*layout{0: {pc: noReg, vg: noReg}, AMD64: &x86, ARM64: &aarch64, RISCV64: &riscv}

func (a Arch) layout() *layout {
	if int(a) < len(layouts) {
		return layouts[a]
	}
	return layouts[0]
}

// ParseArch accepts the names that String returns, and the Go and uname
// spellings ("amd64", "x86_64", "aarch64"), in either case.
func ParseArch(name string) (Arch, error) {
	switch strings.ToLower(name) {
	case "x86-64", "x86_64", "amd64":
		return AMD64, nil
	case "arm64", "aarch64":
		return ARM64, nil
	case "riscv64":
		return RISCV64, nil
	}
	return 0, fmt.Errorf("unsupported architecture %q: want x86-64, arm64 or riscv64", name)
}

// String returns "x86-64", "arm64" or "riscv64".
func (a Arch) String() string {
	if name := a.layout().name; name != "" {
		return name
	}
	return "Arch(" + strconv.Itoa(int(a)) + ")"
}

// Reg looks up a name or ABI alias, in either case: "rbx", "x29", "fp", "lr",
// "s0", "vg". The riscv64 program counter has no number, and is not found.
func (a Arch) Reg(name string) (Reg, bool) {
	l := a.layout()
	name = strings.ToLower(name)
	for r, n := range l.names {
		if n == name {
			return Reg(r), true
		}
	}
	r, ok := l.aliases[name]
	return r, ok
}

// RegName returns the name of r: "rbx", "x29". A register that plays no part
// in unwinding is named by its number: "r72".
func (a Arch) RegName(r Reg) string {
	switch l := a.layout(); {
	case int(r) < len(l.names):
		return l.names[r]
	case r == noReg:
	case r == l.pc && a == AMD64:
		return "rip"
	case r == l.pc:
		return "pc"
	case r == l.vg:
		return "vg"
	}
	return "r" + strconv.Itoa(int(r))
}

// numbered returns the names x0 to x(n-1).
func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = "x" + strconv.Itoa(i)
	}
	return names
}

// inOrder returns the registers 0 to n-1.
func inOrder(n int) []Reg {
	regs := make([]Reg, n)
	for i := range regs {
		regs[i] = Reg(i)
	}
	return regs
}
