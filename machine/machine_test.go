package machine_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	"example.com/unspool/machine"
)

func xRegs(from, to int) string {
	var names []string
	for i := from; i <= to; i++ {
		names = append(names, fmt.Sprint("x", i))
	}
	return strings.Join(names, " ")
}

// The orders of the kernel's sys/user.h, asm/ptrace.h and asm/perf_regs.h.
var kernelOrders = map[machine.Arch]struct{ ptrace, perf string }{
	machine.AMD64: {
		"r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi - pc - - rsp - - - - - - -",
		"rax rbx rcx rdx rsi rdi rbp rsp pc - - - - - - - r8 r9 r10 r11 r12 r13 r14 r15",
	},
	machine.ARM64:   {xRegs(0, 30) + " sp pc -", xRegs(0, 30) + " sp pc - - - - - - - - - - - - - vg"},
	machine.RISCV64: {"pc " + xRegs(1, 31), "pc " + xRegs(1, 31)},
}

// wantPlaces checks that each named register holds 100 plus its place, and no other is known.
func wantPlaces(t *testing.T, regs machine.Regs, names []string) {
	t.Helper()
	unseen := 0
	for i, name := range names {
		got := regs.PC()
		if name == "-" {
			continue
		} else if name != "pc" {
			reg, _ := regs.Arch().Reg(name)
			got, _ = regs.Get(reg)
			unseen++
		}
		if got != uint64(100+i) {
			t.Errorf("%v: %s = %d, want %d", regs.Arch(), name, got, 100+i)
		}
	}
	for range regs.All() {
		unseen--
	}
	if unseen != 0 {
		t.Errorf("%v: All yields %d registers too few", regs.Arch(), unseen)
	}
}

func TestKernelOrders(t *testing.T) {
	for arch, orders := range kernelOrders {
		names := strings.Fields(orders.ptrace)
		var regset []byte
		for i := range names {
			regset = binary.LittleEndian.AppendUint64(regset, uint64(100+i))
		}
		regs, err := machine.PtraceRegs(arch, regset)
		if err != nil {
			t.Fatal(err)
		}
		wantPlaces(t, regs, names)
		if _, err := machine.PtraceRegs(arch, regset[:68]); err == nil {
			t.Errorf("%v: a 32-bit register set was accepted", arch)
		}

		names = strings.Fields(orders.perf)
		names[3] = "-" // a sample holds only the registers in its mask
		var mask uint64
		var values []uint64
		for i, name := range names {
			if name != "-" {
				mask, values = mask|1<<i, append(values, uint64(100+i))
			}
		}
		if regs, err = machine.PerfRegs(arch, mask, values); err != nil {
			t.Fatal(err)
		}
		wantPlaces(t, regs, names)
		if _, err := machine.PerfRegs(arch, mask, values[1:]); err == nil {
			t.Errorf("%v: too few values were accepted", arch)
		}
		if _, err := machine.PerfRegs(arch, 1<<4, values[:1]); err == nil {
			t.Errorf("%v: a mask without PC and SP was accepted", arch)
		}
	}
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		arch, alias, name string
		number            machine.Reg
	}{
		{"amd64", "RBX", "rbx", 3}, {"x86_64", "fp", "rbp", 6}, {"x86-64", "pc", "rip", 16},
		{"aarch64", "lr", "x30", 30}, {"ARM64", "sp", "sp", 31}, {"arm64", "vg", "vg", 46},
		{"riscv64", "s0", "x8", 8}, {"riscv64", "s11", "x27", 27}, {"riscv64", "ra", "x1", 1},
	} {
		arch, err := machine.ParseArch(c.arch)
		if reg, ok := arch.Reg(c.alias); err != nil || !ok || reg != c.number || arch.RegName(reg) != c.name {
			t.Errorf("%+v: got %d %q, %v", c, reg, arch.RegName(reg), err)
		}
	}
	if _, err := machine.ParseArch("i386"); err == nil {
		t.Error("i386 was accepted")
	}
}

func TestRegsCompareByValue(t *testing.T) {
	for _, arch := range []machine.Arch{0, machine.AMD64, machine.ARM64, machine.RISCV64, 99} {
		a := machine.NewRegs(arch, 1, 2)
		b := a
		for _, reg := range []machine.Reg{3, 72, 0xffff} {
			b.Set(reg, 7)
			b.Forget(reg)
			if _, known := b.Get(reg); known || a != b {
				t.Errorf("%v: register %d left a trace", arch, reg)
			}
		}
	}
}

func TestBytes(t *testing.T) {
	b := machine.Bytes{Addr: 1<<64 - 8, Data: []byte("abcdefgh")}
	for addr, want := range map[uint64]string{b.Addr: "abcd", b.Addr + 6: "gh", b.Addr - 1: "", 0: ""} {
		p := make([]byte, 4)
		if n, err := b.ReadMemory(p, addr); string(p[:n]) != want || errors.Is(err, io.EOF) != (n < 4) {
			t.Errorf("at %#x: got %q, %v; want %q", addr, p[:n], err, want)
		}
	}
}

func ExamplePerfRegs() {
	const mask = 1<<6 | 1<<7 | 1<<8 // PERF_REG_X86_BP, SP and IP
	regs, err := machine.PerfRegs(machine.AMD64, mask, []uint64{0x7ffc30, 0x7ffc10, 0x401136})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("pc=%#x\n", regs.PC())
	for reg, value := range regs.All() {
		fmt.Printf("%s=%#x\n", regs.Arch().RegName(reg), value)
	}
	// Output:
	// pc=0x401136
	// rbp=0x7ffc30
	// rsp=0x7ffc10
}
