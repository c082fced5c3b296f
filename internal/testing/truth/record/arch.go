package record

import (
	"debug/elf"
	"strconv"
)

const (
	pageSize = 4096
	wordSize = 8
)

func pageStart(address Word) Word { return address &^ (pageSize - 1) }
func pageEnd(address Word) Word   { return pageStart(address + pageSize - 1) }

// registers holds the general registers in the order of arch.registerNames.
type registers []Word

// An arch describes an instruction set and its Linux ABI.
type arch struct {
	name     string
	machine  elf.Machine
	emulator string // qemu-user command; empty where ptrace is used

	// registerNames lists registers in the order the tracee reports them.
	// Those with an empty name stay out of snapshots.
	registerNames []string
	pc, sp        int
	link          int // where a signal handler finds its return address

	returnSlot Word // bytes that a call instruction pushes
	redZone    Word

	syscallNumber int
	syscallArgs   [2]int
	syscalls      map[Word]syscallKind

	maxInstructionSize int
	decode             func(code []byte) instruction
}

var arches = []*arch{x86, arm64, riscv64}

// An instruction is as much of a machine instruction as the recorder needs.
type instruction struct {
	op   op
	link int  // opCall, opMillicodeCall: where the return address goes
	size Word // opSyscall, opStoreExclusive
}

// linkOnStack stands for a link register where calls push the return address.
const linkOnStack = -1

type op int

const (
	opOther op = iota // includes direct jumps, so tail calls leave no trace
	opCall
	opMillicodeCall // a call that may return with a different stack pointer
	opReturn
	opIndirectJump
	opSyscall
	opLoadExclusive
	opStoreExclusive
)

type syscallKind int

const (
	sysOther syscallKind = iota
	sysSigaction
	sysSigreturn
	sysExit
	sysSpawn // clone, fork, exec and their kin
)

// genericSyscalls is the asm-generic numbering that arm64 and riscv64 share.
var genericSyscalls = map[Word]syscallKind{
	134: sysSigaction,
	139: sysSigreturn,
	93:  sysExit, 94: sysExit,
	220: sysSpawn, 221: sysSpawn, 281: sysSpawn, 435: sysSpawn,
}

// xRegisters returns the names "xFIRST" to "xLAST".
func xRegisters(first, last int) []string {
	var names []string
	for i := first; i <= last; i++ {
		names = append(names, "x"+strconv.Itoa(i))
	}
	return names
}
