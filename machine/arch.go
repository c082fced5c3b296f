// Package machine describes a stopped thread's registers and memory.
//
// The target is independent of the host: every [Arch] works everywhere.
// Registers go by their DWARF numbers, and [PerfRegs] and [PtraceRegs] convert
// from the orders in which Linux hands them out.
package machine

import (
	"fmt"
	"slices"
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
	name       string   // what Arch.String returns
	otherNames []string // what Go and uname call the architecture

	regNames []string       // the general registers, by DWARF number
	aliases  map[string]Reg // other names, and registers that are not general
	sp       Reg
	pc       Reg // noReg if DWARF has no number for it
	pcName   string

	// The size of a frame that holds scalable vectors is given in terms of this
	// register, which is noReg where there are none.
	vectorLength     Reg
	vectorLengthName string

	// The kernel hands out registers in two orders. The program counter's index in
	// each is given apart, because it may have no DWARF number.
	perf     []Reg
	perfPC   int
	ptrace   []Reg
	ptracePC int
}

// unsupported is the layout of an Arch that names no architecture. It has no registers.
var unsupported = layout{pc: noReg, vectorLength: noReg}

var layouts = [...]*layout{0: &unsupported, AMD64: &x86, ARM64: &aarch64, RISCV64: &riscv}

func (a Arch) layout() *layout {
	if int(a) < len(layouts) {
		return layouts[a]
	}
	return &unsupported
}

// ParseArch accepts the names that String returns, and the Go and uname
// spellings ("amd64", "x86_64", "aarch64"), in either case.
func ParseArch(name string) (Arch, error) {
	lower := strings.ToLower(name)
	for a, l := range layouts {
		if l == &unsupported {
			continue
		}
		if lower == l.name || slices.Contains(l.otherNames, lower) {
			return Arch(a), nil
		}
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
// "s0", "vg", "vlenb". The riscv64 program counter has no number, and is not found.
func (a Arch) Reg(name string) (Reg, bool) {
	l := a.layout()
	name = strings.ToLower(name)
	if i := slices.Index(l.regNames, name); i >= 0 {
		return Reg(i), true
	}
	r, ok := l.aliases[name]
	return r, ok
}

// RegName returns the name of r: "rbx", "x29". A register that plays no part
// in unwinding is named by its number: "r72".
func (a Arch) RegName(r Reg) string {
	switch l := a.layout(); {
	case int(r) < len(l.regNames):
		return l.regNames[r]
	case r == l.pc && l.pc != noReg:
		return l.pcName
	case r == l.vectorLength && l.vectorLength != noReg:
		return l.vectorLengthName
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
