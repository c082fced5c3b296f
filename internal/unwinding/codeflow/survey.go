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
	w := a.newReader().newWalk(start, entryState(a.arch))
	w.run(func(e *insn.Effect) walkAction {
		p.Calls = e.Flow == insn.Call
		if w.hasFrameRecord() {
			p.FramePointer = true
		}
		if p.Calls || w.impossible() {
			return stopWalk
		}
		return keepWalking
	})
	return p
}

// Starts yields, in order, the functions that the code calls directly. It needs
// no symbols, and reads all of the code once.
func (a *Analyzer) Starts() iter.Seq[uint64] {
	// The lock is not held during yield, which may use the Analyzer.
	callTargets := func() []uint64 {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.indexed().called
	}
	beginsFunction := func(i int) bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.beginsFunction(i)
	}
	return func(yield func(uint64) bool) {
		for i, addr := range callTargets() {
			if beginsFunction(i) && !yield(addr) {
				return
			}
		}
	}
}

// MakesCall reports whether the function in [start, end) has a call of its own. One
// that it reaches by a tail call, or some hundreds of instructions on, is not counted.
func (a *Analyzer) MakesCall(start, end uint64) (calls bool) {
	w := a.newReader().newWalk(start, entryState(a.arch))
	w.run(func(e *insn.Effect) walkAction {
		calls = e.Flow == insn.Call && start <= w.pc && w.pc < end
		if calls {
			return stopWalk
		}
		return keepWalking
	})
	return calls
}
