package core

import (
	"debug/elf"
	"sync"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/postmortem"
	"example.com/unspool/module"
)

// A mappedCore is a core as a source.MappedMemory.
type mappedCore struct {
	*corefile.File
	layout func() source.Layout
}

func newMappedCore(core *corefile.File) *mappedCore {
	return &mappedCore{File: core, layout: sync.OnceValue(func() source.Layout {
		layout := make(source.Layout, len(core.Segments))
		for i, s := range core.Segments {
			layout[i] = source.Area{
				Start:   s.Start,
				End:     s.End,
				Read:    s.Flags&elf.PF_R != 0,
				Write:   s.Flags&elf.PF_W != 0,
				Execute: s.Flags&elf.PF_X != 0,
			}
		}
		return layout
	})}
}

func (m *mappedCore) Layout() source.Layout { return m.layout() }

// lastFault returns what the core's note says of the signal that killed t, or nil. A
// debugger that stopped the process to write a core leaves a signal too, which is no fault.
func lastFault(t *corefile.Thread) *cause.Fault {
	if !source.DumpsCore(t.Signal) {
		return nil
	}
	if fault := source.ParseSiginfo(t.Siginfo); fault != nil && fault.Signal == t.Signal {
		return fault
	}
	return nil
}

// waitsOf returns what each thread that is blocked on a mutex waits for.
func waitsOf(core *corefile.File, space *module.Space) map[int]*cause.Wait {
	var waits postmortem.Waits
	for i := range core.Threads {
		waits.Add(core.Threads[i].TID, &core.Threads[i].Regs, core)
	}
	return waits.Resolve(space, nil)
}
