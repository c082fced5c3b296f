package minidump_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"testing"
	"unicode/utf16"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
)

// A writer is the program whose habits a dump follows.
type writer string

const (
	breakpad writer = "Breakpad"
	crashpad writer = "Crashpad"
)

// A dump describes the minidump of a fixture's crash, with a second thread before it.
type dump struct {
	writer   writer
	arch     machine.Arch
	platform uint32
	regs     machine.Regs
	stack    machine.Bytes

	path, id string
	bias     uint64
	segments []elf.ProgHeader

	full bool // the stack is only in the 64-bit list of memory, in two parts

	signal, code int32
	address      uint64
	sender       uint64 // as Crashpad records it
}

const (
	pid, crashedTID, idleTID = 700, 702, 701
	threadName               = "wörker \U0001F525\x1b[2J"
)

func dumpOf(t testing.TB, f testbins.Fixture, w writer) *dump {
	d := &dump{writer: w, arch: f.Arch, platform: 0x8201, path: f.Program, id: f.BuildID, bias: f.Bias, signal: 11, code: 1, address: 0x18}
	r, err := capture.Open(f.Snapshot, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		d.regs, d.stack = s.Thread.Regs, s.Clone().Thread.Stack
	}
	program, err := elf.Open(f.Program)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = program.Close() }()
	for _, p := range program.Progs {
		if p.Type == elf.PT_LOAD {
			d.segments = append(d.segments, p.ProgHeader)
		}
	}
	return d
}

// pack lays out fixed-size values, as a packed C struct does.
func pack(values ...any) (b []byte) {
	for _, v := range values {
		var err error
		if b, err = binary.Append(b, binary.LittleEndian, v); err != nil {
			panic(err)
		}
	}
	return b
}

func zeros(n int) []byte { return make([]byte, n) }

// context lays out regs by the names in Breakpad's minidump_cpu_*.h.
func (d *dump) context(regs machine.Regs) []byte {
	named := func(names ...string) (values []uint64) {
		for _, name := range names {
			reg, _ := d.arch.Reg(name)
			v, _ := regs.Get(reg)
			values = append(values, v)
		}
		return values
	}
	numbered := func(prefix string, first, last int) (values []uint64) {
		for n := first; n <= last; n++ {
			values = append(values, named(fmt.Sprint(prefix, n))...)
		}
		return values
	}
	switch {
	case d.arch == machine.AMD64:
		return pack(zeros(6*8), uint32(0x10000b), zeros(4+6*2+4+6*8),
			named("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"), numbered("r", 8, 15), regs.PC(), zeros(976))
	case d.arch == machine.RISCV64:
		return pack(uint32(0x08000003), uint32(1), regs.PC(), named("ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
			numbered("a", 0, 7), numbered("s", 2, 11), numbered("t", 3, 6), zeros(264))
	case d.writer == breakpad:
		return pack(uint64(0x80000006), numbered("x", 0, 30), regs.SP(), regs.PC(), zeros(524))
	}
	return pack(uint32(0x400007), uint32(0x60000000), numbered("x", 0, 30), regs.SP(), regs.PC(), zeros(640))
}

// A builder appends to a minidump, and fills in its directory.
type builder struct {
	data    []byte
	streams uint32
}

const directoryAt, directorySize = 32, 12 * 10

// add returns the MDLocationDescriptor of data.
func (b *builder) add(data []byte) [2]uint32 {
	b.data = append(b.data, data...)
	return [2]uint32{uint32(len(data)), uint32(len(b.data) - len(data))}
}

func (b *builder) text(s string) uint32 {
	units := utf16.Encode([]rune(s))
	return b.add(pack(uint32(2*len(units)), units, uint16(0)))[1]
}

func (b *builder) stream(kind uint32, values ...any) {
	entry := pack(kind, b.add(pack(values...)))
	copy(b.data[directoryAt+12*b.streams:], entry)
	b.streams++
}

func (d *dump) bytes() []byte {
	b := &builder{data: pack([]byte("MDMP"), uint32(0xa793), uint32(directorySize/12), uint32(directoryAt), zeros(16+directorySize))}
	processor := map[machine.Arch]uint16{machine.AMD64: 9, machine.ARM64: 12, machine.RISCV64: 0x8006}[d.arch]
	if d.arch == machine.ARM64 && d.writer == breakpad {
		processor = 0x8003
	}
	system := pack(processor, zeros(18), d.platform, zeros(32))
	if d.writer == crashpad {
		b.stream(7, system)
		b.stream(15, uint32(24), uint32(1), uint32(pid), zeros(12))
		b.stream(24, uint32(1), uint32(crashedTID), uint64(b.text(threadName)))
	}

	// The list has the thread that crashed in its handler, and only the exception knows better.
	inHandler := b.add(d.context(machine.NewRegs(d.arch, 0x1234, 0x8000)))
	atFault := b.add(d.context(d.regs))
	stack := pack(d.stack.Addr, b.add(d.stack.Data))
	if d.full {
		const part = 24
		at, size := b.add(d.stack.Data)[1], uint64(len(d.stack.Data))
		b.stream(9, uint64(2), uint64(at), d.stack.Addr, uint64(part), d.stack.Addr+part, size-part)
		stack = zeros(len(stack))
	}
	b.stream(3, uint32(2), uint32(idleTID), zeros(20), stack, atFault, uint32(crashedTID), zeros(20), stack, inHandler)

	id, _ := hex.DecodeString(d.id)
	first, last := d.segments[0], d.segments[len(d.segments)-1]
	name, codeView := b.text(d.path), b.add(append([]byte("LEpB"), id...))
	b.stream(4, uint32(1), d.bias+first.Vaddr, uint32(last.Vaddr+last.Memsz-first.Vaddr), zeros(8), name, zeros(52), codeView, zeros(24))
	b.stream(5, uint32(1), zeros(4), stack)
	b.stream(6, uint64(crashedTID), d.signal, d.code, zeros(8), d.address, min(d.sender, 1), d.sender, zeros(14*8), atFault)
	if d.writer == breakpad {
		b.stream(7, system)
		b.stream(0x47670004, fmt.Appendf(nil, "Name:\tapp\nTgid:\t%d\nPid:\t%d\n", pid, crashedTID))
		b.stream(0x47670006, []byte("./app\x00two words\x00"))
		b.stream(0x47670009, d.maps())
	}
	return b.data
}

func (d *dump) maps() []byte {
	var maps bytes.Buffer
	for _, p := range d.segments {
		perms := "r--p"
		if p.Flags&elf.PF_X != 0 {
			perms = "r-xp"
		}
		start, end := (d.bias+p.Vaddr)&^0xfff, (d.bias+p.Vaddr+p.Memsz+0xfff)&^0xfff
		fmt.Fprintf(&maps, "%x-%x %s %08x 08:01 12 %s\n", start, end, perms, p.Off&^0xfff, d.path)
	}
	return maps.Bytes()
}
