package codeflow

import (
	"cmp"
	"slices"

	"example.com/unspool/internal/unwinding/insn"
)

// An index holds the direct calls and the long jumps of a whole Source. It is
// built only when symbols leave a question open.
type index struct {
	called   []uint64  // targets, in order
	verdicts []verdict // of each, plus 1, once probed
	jumps    []jump    // in order of target
}

type jump struct{ to, from uint64 }

func (a *Analyzer) indexed() *index {
	if a.index == nil {
		x := &index{}
		size := x.sweep(a)
		slices.Sort(x.called)
		x.called = slices.Clone(slices.Compact(x.called))
		x.verdicts = make([]verdict, len(x.called))
		// A jump that passes no function's start stays in its unit, unless symbols
		// part it further. That is likely only in a small program.
		const small = 256 << 10
		if size > small {
			x.jumps = slices.Clone(slices.DeleteFunc(x.jumps, x.local()))
		}
		slices.SortFunc(x.jumps, func(a, b jump) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.from, b.from)) })
		a.src.Charge(int64(9*cap(x.called) + 16*cap(x.jumps)))
		a.index = x
	}
	return a.index
}

// sweep decodes the code from end to end, and returns how much there was.
func (x *index) sweep(a *Analyzer) (size int) {
	var e insn.Effect
	var set insn.Op // by the previous instruction: riscv64 reaches far in two
	for _, t := range a.src.Texts {
		for i := 0; i < len(t.Code) && size < maxIndexSize; i, size = i+int(e.Size), size+int(e.Size) {
			pc := t.Addr + uint64(i)
			a.isa.Skim(&e, t.Code[i:], pc)
			if e.Flow != insn.Next && e.Via == insn.Zero {
				x.note(e.Flow, pc, e.Target)
			} else if e.Flow != insn.Next && set.Kind == insn.Add && set.A == insn.Zero && set.Dst == e.Via {
				x.note(e.Flow, pc, e.Target+uint64(set.Imm))
			}
			if set = (insn.Op{}); len(e.Ops()) == 1 {
				set = e.Ops()[0]
			}
		}
	}
	return size
}

func (x *index) note(flow insn.Flow, from, to uint64) {
	switch flow {
	case insn.Call, insn.Millicode:
		x.called = append(x.called, to)
	case insn.Jump, insn.Branch:
		x.jumps = append(x.jumps, jump{to, from})
	}
}

// local returns a test of whether a jump passes no called address, for jumps
// taken in order of source.
func (x *index) local() func(jump) bool {
	next := 0
	return func(j jump) bool {
		for next < len(x.called) && x.called[next] <= j.from {
			next++
		}
		return (next == 0 || j.to >= x.called[next-1]) && (next == len(x.called) || j.to < x.called[next])
	}
}

func (x *index) isCalled(addr uint64) bool {
	_, found := slices.BinarySearch(x.called, addr)
	return found
}

// jumpsInto returns the jumps whose targets lie in [start, end).
func (x *index) jumpsInto(start, end uint64) []jump {
	byTarget := func(j jump, addr uint64) int { return cmp.Compare(j.to, addr) }
	i, _ := slices.BinarySearchFunc(x.jumps, start, byTarget)
	n, _ := slices.BinarySearchFunc(x.jumps[i:], end, byTarget)
	return x.jumps[i : i+n]
}

// begins reports whether the ith called address can be a function's. The sweep
// takes data among the code for instructions, so some are not.
func (x *index) begins(a *Analyzer, i int) bool {
	if x.verdicts[i] == 0 {
		r := a.reader()
		if x.verdicts[i] = 1 + isEntry; r.entryStateAt(x.called[i]).link != a.isa.AltLink {
			x.verdicts[i] = 1 + r.probe(x.called[i])
		}
	}
	return x.verdicts[i] != 1+notEntry
}
