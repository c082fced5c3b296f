package stacks

import (
	"example.com/unspool/capture"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// A Detail is the root package's type of that name.
type Detail struct {
	Regs      machine.Regs
	Source    []string
	FirstLine int
}

// Extras says what a Tracer adds to each stack when asked. See the root package's Options.
type Extras struct {
	Registers, Modules bool
	Source             *SourceFiles // nil for no source
}

// addExtras adds what was asked for to dst, whose frames are final.
func (t *Tracer) addExtras(dst *Stack, s *capture.Sample) {
	asked := &t.opts.Extras
	if asked.Modules {
		dst.Modules = t.loaded.of(s.Thread.Space)
	}
	if !asked.Registers && asked.Source == nil {
		return
	}
	dst.Details = make([]Detail, len(dst.Frames))
	if asked.Registers {
		t.addRegisters(dst, &s.Thread)
	}
	if asked.Source != nil {
		for i, f := range dst.Frames {
			dst.Details[i].Source, dst.Details[i].FirstLine = asked.Source.around(f.File, f.Line)
		}
	}
}

// addRegisters walks the thread again, this time with all registers. A frame that the
// walk does not come to, such as a tail call's, gets none.
func (t *Tracer) addRegisters(dst *Stack, thread *unwind.Thread) {
	type position struct{ pc, sp uint64 }
	framesAt := map[position][]int{}
	for i, f := range dst.Frames {
		// It has the position of the interpreter's frame, whose registers are not its own.
		if f.Kind == Interpreted {
			continue
		}
		at := position{f.PC, f.SP}
		framesAt[at] = append(framesAt[at], i)
	}
	var cursor unwind.Cursor
	cursor.Reset(t.opts.Unwinder, thread)
	for cursor.Next() {
		f := cursor.Frame()
		if f.Method == unwind.Recorded {
			continue
		}
		for _, i := range framesAt[position{f.PC, f.SP}] {
			dst.Details[i].Regs = cursor.Regs()
		}
		delete(framesAt, position{f.PC, f.SP})
	}
}
