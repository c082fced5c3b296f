package codeflow

import (
	"cmp"
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// An index holds the direct calls and the long jumps of a whole Source. It takes
// a pass over all the code, so it is built only when symbols leave a question open.
type index struct {
	called    []uint64     // the targets of calls, in order
	kinds     []targetKind // what is at each of those
	millicode []uint64     // the targets of calls through the second link register
	jumps     []jump       // in order of target
}

// A targetKind is what a call in the index leads to.
type targetKind uint8

const (
	unprobed targetKind = iota
	function
	noFunction // the "call" was data among the code
)

// maxMillicode is how many such routines are noted. libgcc has seven entries.
const maxMillicode = 32

type jump struct{ to, from uint64 }

// indexed returns the index, which it builds the first time.
func (a *Analyzer) indexed() *index {
	if a.index == nil {
		a.index = a.newIndex(a.src.Texts)
	}
	return a.index
}

func (a *Analyzer) newIndex(texts []Text) *index {
	x := &index{}
	size := x.scan(a.arch, texts)
	slices.Sort(x.called)
	x.called = slices.Clone(slices.Compact(x.called))
	x.kinds = make([]targetKind, len(x.called))

	// A jump that passes no function's start stays in its unit, unless symbols
	// divide that further. This is likely only in a small program.
	const smallProgram = 256 << 10
	if size > smallProgram {
		x.dropLocalJumps()
	}
	slices.SortFunc(x.jumps, func(a, b jump) int {
		return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.from, b.from))
	})

	const bytesPerCall, bytesPerJump = 9, 16
	a.src.Charge(int64(bytesPerCall*cap(x.called) + bytesPerJump*cap(x.jumps)))
	return x
}

// scan decodes the code from end to end, and returns how many bytes it read.
func (x *index) scan(arch *architecture, texts []Text) (size int) {
	var e insn.Effect
	var previous insn.Op // all that the previous instruction did, or zero
	for _, t := range texts {
		for offset := 0; offset < len(t.Code) && size < maxIndexSize; offset += int(e.Size) {
			pc := t.Addr + uint64(offset)
			arch.Skim(&e, t.Code[offset:], pc)
			size += int(e.Size)
			if e.Flow != insn.Next {
				x.addTransfer(&e, pc, previous)
			}
			previous = insn.Op{}
			if ops := e.Ops(); len(ops) == 1 {
				previous = ops[0]
			}
		}
	}
	return size
}

// addTransfer records the call or jump at pc, if its target is fixed. A distant
// target may take two instructions:
//
//	auipc t1, 0x12
//	jalr  ra, 0x345(t1)
func (x *index) addTransfer(e *insn.Effect, pc uint64, previous insn.Op) {
	target := e.Target
	if e.Via != insn.Zero {
		setsConstant := previous.Kind == insn.Add && previous.A == insn.Zero
		if !setsConstant || previous.Dst != e.Via {
			return
		}
		target += uint64(previous.Imm)
	}
	switch e.Flow {
	case insn.Millicode:
		if !slices.Contains(x.millicode, target) && len(x.millicode) < maxMillicode {
			x.millicode = append(x.millicode, target)
		}
		x.called = append(x.called, target)
	case insn.Call:
		x.called = append(x.called, target)
	case insn.Jump, insn.Branch:
		x.jumps = append(x.jumps, jump{to: target, from: pc})
	}
}

// dropLocalJumps forgets the jumps that pass no called address. The jumps must
// still be in order of source.
func (x *index) dropLocalJumps() {
	next := 0 // the first called address after the jump
	isLocal := func(j jump) bool {
		for next < len(x.called) && x.called[next] <= j.from {
			next++
		}
		passesPrevious := next > 0 && j.to < x.called[next-1]
		passesNext := next < len(x.called) && j.to >= x.called[next]
		return !passesPrevious && !passesNext
	}
	x.jumps = slices.Clone(slices.DeleteFunc(x.jumps, isLocal))
}

func (x *index) isCalled(addr uint64) bool {
	_, found := slices.BinarySearch(x.called, addr)
	return found
}

// jumpsInto returns the jumps whose targets lie in [start, end).
func (x *index) jumpsInto(start, end uint64) []jump {
	byTarget := func(j jump, addr uint64) int { return cmp.Compare(j.to, addr) }
	first, _ := slices.BinarySearchFunc(x.jumps, start, byTarget)
	count, _ := slices.BinarySearchFunc(x.jumps[first:], end, byTarget)
	return x.jumps[first : first+count]
}

// beginsFunction reports whether the index's ith called address can be a
// function's. The scan takes data among the code for instructions, so some are not.
func (a *Analyzer) beginsFunction(i int) bool {
	x := a.index
	if x.kinds[i] == unprobed {
		r := a.newReader()
		x.kinds[i] = noFunction
		if r.isMillicode(x.called[i]) || r.probe(x.called[i]) != notEntry {
			x.kinds[i] = function
		}
	}
	return x.kinds[i] == function
}
