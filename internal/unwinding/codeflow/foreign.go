package codeflow

import (
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
)

// A file may hold code that keeps to a convention of its own, as V8's built-in
// functions do: only the frame pointer survives a call, and a callee pops its
// arguments. Under the ABI such code refutes itself, so it gets a second
// hearing, in which only the frame pointer and the return address count. That
// refutes much less, so it takes a symbol to say where the function lies.

func (u *unit) mayBeForeign() bool {
	first := u.swept[0]
	return u.Whole && u.Named && (u.breaksABI || !first.settled && !first.far)
}

// foreign returns an Analyzer of the same code, for one use.
func (a *Analyzer) foreign() *Analyzer {
	isa := *a.isa
	for _, r := range isa.Preserved {
		if r != isa.FP {
			isa.Scratch |= 1 << r
		}
	}
	isa.Preserved = []insn.Reg{isa.FP}
	return &Analyzer{isa: &isa, src: Source{Arch: isa.Arch, Texts: a.src.Texts, Generated: true}}
}

func (a *Analyzer) foreignTable(b Bounds) *table {
	work := maxWork
	b.Closed = true
	t := a.foreign().analyse(b, &work, true).table()
	for i := range t.rows {
		r := &t.rows[i]
		fp := r.preserved[0]
		for j, reg := range a.isa.Preserved {
			if r.preserved[j] = (rule.Loc{Kind: rule.Lost}); reg == a.isa.FP {
				r.preserved[j] = fp
			}
		}
		r.guessed = true // too weak to overrule a table
	}
	return t
}
