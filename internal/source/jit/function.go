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
	arch  machine.Arch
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

// Step declines where the table fails, which leaves the other methods their turn.
func (f *function) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	f.parseTable.Do(func() {
		f.table, _ = cfi.New(cfi.Section{Arch: f.arch, Format: cfi.EHFrame, Data: f.EHFrame, Addr: f.start + f.EHFrameOffset})
	})
	if f.table == nil {
		return machine.Declined, nil
	}
	caller := *regs
	outcome, err := f.table.Step(&caller, mem, addr)
	if err != nil {
		return machine.Declined, nil
	}
	*regs = caller
	return outcome, nil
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
