package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"log"
	"os"
	"path/filepath"
	"slices"

	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/machine"
)

func (p *program) core(c *crash) []byte {
	if p.target.Arch == machine.RISCV64 { // qemu writes none
		return p.writtenCore(c)
	}
	run(p.dir, append([]string{"sh", "-c", `ulimit -c unlimited; exec 2>/dev/null; "$@" || true`, "sh"}, p.command("core")...)...)
	pattern := "core*"
	if p.target.QEMU != "" {
		pattern = "qemu_*.core"
	}
	cores := must(filepath.Glob(filepath.Join(p.dir, pattern)))
	if len(cores) != 1 {
		log.Fatalf("%s left no core: kernel.core_pattern must be \"core\"", p.name)
	}
	data := must(os.ReadFile(cores[0]))
	if p.target.QEMU == "" {
		p.scrub(data)
	}
	return data
}

// scrub takes out of a kernel's core what belongs to the machine: the kernel's
// own pages, and the directory in the list of files.
func (p *program) scrub(core []byte) {
	for _, prog := range must(elf.NewFile(bytes.NewReader(core))).Progs {
		data := core[prog.Off:][:prog.Filesz]
		const programEnd = 1 << 32
		if prog.Type == elf.PT_LOAD && prog.Flags&elf.PF_W == 0 && prog.Vaddr > programEnd {
			clear(data)
		}
		if prog.Type == elf.PT_NOTE {
			p.makePathsRelative(data)
		}
	}
}

// makePathsRelative rewrites the NT_FILE among notes, without changing its size.
func (p *program) makePathsRelative(notes []byte) {
	const headerSize, ntFile = 12, 0x46494c45
	le := binary.LittleEndian
	padded := func(size uint32) uint32 { return (size + 3) &^ 3 }
	prefix := []byte(must(filepath.EvalSymlinks(p.dir)) + "/")
	for len(notes) > 0 {
		nameSize, descSize, kind := le.Uint32(notes), le.Uint32(notes[4:]), le.Uint32(notes[8:])
		descAt := headerSize + padded(nameSize)
		if kind == ntFile {
			desc := notes[descAt:][:descSize]
			n := copy(desc, bytes.ReplaceAll(desc, prefix, nil))
			clear(desc[n:])
		}
		notes = notes[descAt+padded(descSize):]
	}
}

// writtenCore has what the kernel's would: of the program, only the first page.
func (p *program) writtenCore(c *crash) []byte {
	segments := p.segments(c)
	segments[0].Data = p.image[:min(len(p.image), pageSize)]
	for _, stack := range c.stacks {
		segments = append(segments, wholePages(stack, elf.PF_R|elf.PF_W))
	}
	slices.SortFunc(segments, func(a, b coretest.Segment) int { return cmp.Compare(a.Start, b.Start) })
	const atPagesz, atEntry = 6, 9
	core := coretest.Core{
		Arch: p.target.Arch, PID: pid, Name: p.name, Signal: sigsegv, Segments: segments,
		Threads: []coretest.Thread{{TID: pid, Regs: c.regs}},
		Aux:     [][2]uint64{{atPagesz, pageSize}, {atEntry, c.bias + p.elf.Entry}},
	}
	return core.Bytes()
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestCompression))
	must(w.Write(data))
	check(w.Close())
	return out.Bytes()
}
