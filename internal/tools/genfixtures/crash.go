package main

import (
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/unspool/internal/testbins"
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

func (p *program) crash() *crash {
	var pieces []machine.Bytes
	for out := run(p.dir, p.command()...); len(out) > 0; {
		header := words(out[:16])
		pieces, out = append(pieces, machine.Bytes{Addr: header[0], Data: out[16:][:header[1]]}), out[16+header[1]:]
	}
	c := &crash{bias: pieces[0].Addr - p.loads()[0].Vaddr, regs: map[string]uint64{}}
	for i, v := range words(pieces[1].Data) {
		c.regs[sigcontext[p.target.Arch][i]] = v
	}
	c.pcs = append(words(pieces[2].Data), c.regs["pc"]|c.regs["rip"])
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

// snapshot uses encoding/json, so that the fixtures owe nothing to the code they test.
func (p *program) snapshot(c *crash) []byte {
	type object = map[string]any
	hex := func(v uint64) string { return fmt.Sprintf("%#x", v) }
	memory := func(pieces []machine.Bytes) (out []object) {
		for _, b := range pieces {
			out = append(out, object{"address": hex(b.Addr), "data": b.Data})
		}
		return out
	}
	var mappings []object
	for _, s := range p.segments(c) {
		perms := map[elf.ProgFlag]string{elf.PF_R: "r--p", elf.PF_R | elf.PF_W: "rw-p", elf.PF_R | elf.PF_X: "r-xp"}[s.Flags]
		m := object{"start": hex(s.Start), "end": hex(s.End), "offset": hex(s.Offset), "perms": perms, "path": s.Path}
		if s.Path != "" {
			m["build_id"] = p.buildID
		}
		mappings = append(mappings, m)
	}
	regs := object{}
	for name, v := range c.regs {
		regs[name] = hex(v)
	}
	process := object{"snapshot": 1, "arch": p.target.Arch.String(), "pid": pid, "mappings": mappings}
	if c.trampolines != nil {
		process["memory"] = memory(c.trampolines)
	}
	sample := object{"tid": pid, "name": p.name, "signal": sigsegv, "regs": regs, "memory": memory(c.stacks)}
	return fmt.Appendf(nil, "%s\n%s\n", must(json.Marshal(process)), must(json.Marshal(sample)))
}

var frameComment = regexp.MustCompile(`/\* frame: (\S+)( inlined)? \*/`)

// sourceFrames pairs the addresses with the lines that are marked in the source.
func sourceFrames(source string, pcs []uint64) (frames []testbins.Frame) {
	exact := true
	for i, line := range strings.Split(string(must(os.ReadFile(filepath.Join("src", source)))), "\n") {
		m := frameComment.FindStringSubmatch(line)
		if m == nil {
			continue
		}
		f := testbins.Frame{PC: pcs[0], Exact: exact, Function: m[1], File: "/src/" + source, Line: i + 1, Inlined: m[2] != ""}
		if f.Function == "-" {
			f = testbins.Frame{PC: f.PC, Exact: true}
		}
		if frames = append(frames, f); !f.Inlined {
			pcs, exact = pcs[1:], f.Function == ""
		}
	}
	if len(pcs) != 1 {
		log.Fatalf("%s: %d addresses are left for _start", source, len(pcs))
	}
	return append(frames, testbins.Frame{PC: pcs[0], Function: "_start"})
}

// confirm has llvm-symbolizer check that the compiler kept to the marked lines.
func (p *program) confirm(f testbins.Fixture) {
	var want string
	for _, frame := range f.Frames {
		if frame.File == "" {
			continue
		}
		if want += fmt.Sprintf("%s\n%s:%d\n", frame.Function, frame.File, frame.Line); frame.Inlined {
			continue
		}
		addr := frame.PC - f.Bias
		if !frame.Exact {
			addr--
		}
		got := run(p.dir, "llvm-symbolizer-19", "--output-style=GNU", "-e", p.name, fmt.Sprintf("%#x", addr))
		if string(got) != want {
			log.Fatalf("%v %s: llvm-symbolizer has\n%swhere the source has\n%s", p.target.Arch, p.name, got, want)
		}
		want = ""
	}
}
