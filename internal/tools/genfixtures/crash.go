package main

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"os/exec"
	"slices"
	"strings"

	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

const (
	pageSize = 4096
	pid      = 100 // fixed, so that a snapshot changes only when its program does
	sigsegv  = 11
)

// A program is a fixture that has been compiled.
type program struct {
	target    testenv.Target
	name, dir string
	image     []byte
	elf       *elf.File
	buildID   string
}

// A crash is what src/runtime.c reports.
type crash struct {
	bias        uint64
	regs        map[string]uint64
	pcs         []uint64 // innermost first
	stacks      []machine.Bytes
	trampolines []machine.Bytes
}

// sigcontext has the registers in the order in which a signal handler gets them.
var sigcontext = map[machine.Arch][]string{
	machine.AMD64:   strings.Fields("r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip"),
	machine.ARM64:   append(coretest.Numbered(0, 30), "sp", "pc"),
	machine.RISCV64: append([]string{"pc"}, coretest.Numbered(1, 31)...),
}

// command runs the program with no environment, and at the same addresses every time.
func (p *program) command(args ...string) []string {
	argv := []string{"setarch", "-R", "env", "-i"}
	if p.target.QEMU != "" {
		argv = append(argv, must(exec.LookPath(p.target.QEMU)), "-seed", "1", "-s", "262144")
	}
	return append(append(argv, "./"+p.name), args...)
}

// crash runs the program, whose last signal handler writes pieces of its memory: its
// own start, the registers, the return addresses, and then stacks and trampolines.
func (p *program) crash() *crash {
	pieces := splitPieces(run(p.dir, p.command()...))
	start, regs, returnAddresses := pieces[0], pieces[1], pieces[2]

	c := &crash{bias: start.Addr - p.loads()[0].Vaddr, regs: map[string]uint64{}}
	for i, v := range words(regs.Data) {
		c.regs[sigcontext[p.target.Arch][i]] = v
	}
	pc := cmp.Or(c.regs["pc"], c.regs["rip"])
	c.pcs = append(words(returnAddresses.Data), pc)
	slices.Reverse(c.pcs)
	for _, piece := range pieces[3:] {
		if len(piece.Data) > 8 {
			c.stacks = append(c.stacks, piece)
		} else {
			c.trampolines = []machine.Bytes{piece} // both signals return through the same one
		}
	}
	return c
}

// splitPieces splits the program's output, in which each piece is an address, a size
// and that many bytes.
func splitPieces(out []byte) []machine.Bytes {
	const headerSize = 16
	var pieces []machine.Bytes
	for len(out) > 0 {
		header := words(out[:headerSize])
		addr, size := header[0], header[1]
		pieces = append(pieces, machine.Bytes{Addr: addr, Data: out[headerSize:][:size]})
		out = out[headerSize+size:]
	}
	return pieces
}

func words(b []byte) []uint64 {
	w := make([]uint64, len(b)/8)
	must(binary.Decode(b, binary.LittleEndian, w))
	return w
}

func (p *program) loads() []*elf.Prog {
	return slices.DeleteFunc(slices.Clone(p.elf.Progs), func(p *elf.Prog) bool { return p.Type != elf.PT_LOAD || p.Filesz == 0 })
}

func pageStart(a uint64) uint64 { return a &^ (pageSize - 1) }
func pageEnd(a uint64) uint64   { return pageStart(a + pageSize - 1) }

// segments lays out the program and the emulator's trampoline as they were mapped.
func (p *program) segments(c *crash) (out []coretest.Segment) {
	for _, l := range p.loads() {
		out = append(out, coretest.Segment{
			Start: c.bias + pageStart(l.Vaddr), End: c.bias + pageEnd(l.Vaddr+l.Filesz), Offset: pageStart(l.Off), Flags: l.Flags, Path: p.name,
		})
	}
	for _, t := range c.trampolines {
		out = append(out, wholePages(t, elf.PF_R|elf.PF_X))
	}
	return out
}

func wholePages(b machine.Bytes, flags elf.ProgFlag) coretest.Segment {
	data := append(make([]byte, b.Addr%pageSize), b.Data...)
	return coretest.Segment{Start: pageStart(b.Addr), End: pageEnd(b.Addr + uint64(len(b.Data))), Flags: flags, Data: data}
}
