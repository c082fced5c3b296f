package jit

import (
	"io"
	"sync"

	"example.com/unspool/cfi"
	"example.com/unspool/internal/source/jit/jitdump"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
)

// A function is a jitdump's function at one address. It is a module.Resolver
// and a module.Stepper.
type function struct {
	*jitdump.Function
	start uint64
	index uint64 // the number by which a record that moves it names it

	parseTable sync.Once
	table      *cfi.Table // nil if EHFrame cannot be parsed
}

func (f *function) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	offset := addr - f.start
	line, _ := f.Line(offset)
	return append(dst, sourceline.Location{
		Function: f.Name,
		Linkage:  f.Name,
		Offset:   offset,
		File:     line.File,
		Line:     line.Line,
		Column:   line.Column,
	}), nil
}

func (f *function) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	f.parseTable.Do(func() {
		f.table, _ = cfi.New(cfi.Section{Arch: regs.Arch(), Format: cfi.EHFrame, Data: f.EHFrame, Addr: f.start + f.EHFrameOffset})
	})
	return stepByTable(f.table, regs, mem, addr), nil
}

// stepByTable declines where the table is nil or fails, which leaves the other
// methods their turn.
func stepByTable(table *cfi.Table, regs *machine.Regs, mem machine.Memory, addr uint64) machine.Outcome {
	if table == nil {
		return machine.Declined
	}
	caller := *regs
	outcome, err := table.Step(&caller, mem, addr)
	if err != nil {
		return machine.Declined
	}
	*regs = caller
	return outcome
}

// CodeIn returns the memory that holds the code of the jitdump functions in
// space, so that the unwinder can analyse their instructions. It allocates nothing.
func CodeIn(space *module.Space) machine.Memory { return codeMemory{space} }

type codeMemory struct{ space *module.Space }

func (c codeMemory) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) {
		at := addr + uint64(n)
		m, _ := c.space.Find(at)
		f, ok := m.Resolver.(*function)
		if !ok {
			return n, io.EOF
		}
		n += copy(p[n:], f.Code[at-f.start:m.End-f.start])
	}
	return n, nil
}
