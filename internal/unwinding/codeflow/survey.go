package codeflow

import (
	"iter"

	"example.com/unspool/internal/unwinding/insn"
)

// A Prologue is what a function has done by the time of its first call.
type Prologue struct {
	Calls        bool // it makes one, and so is no leaf
	FramePointer bool // it has linked a frame record
}

// Prologue reads the function at start as far as its first call. One that lies
// some hundreds of instructions on is not seen.
func (a *Analyzer) Prologue(start uint64) (p Prologue) {
	w := walk{reader: a.reader(), path: path{start, entryState(a.isa)}}
	w.run(func(e *insn.Effect) (stop, onward bool) {
		p.Calls, p.FramePointer = e.Flow == insn.Call, p.FramePointer || w.framed()
		return p.Calls || w.impossible(), false
	})
	return p
}

// Starts yields, in order, the functions that the code calls directly. It needs
// no symbols, and reads all of the code once.
func (a *Analyzer) Starts() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := 0; ; i++ {
			addr, begins, ok := a.called(i)
			if !ok || begins && !yield(addr) {
				return
			}
		}
	}
}

func (a *Analyzer) called(i int) (addr uint64, begins, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	x := a.indexed()
	if i >= len(x.called) {
		return 0, false, false
	}
	return x.called[i], x.begins(a, i), true
}
