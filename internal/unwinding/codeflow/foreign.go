package codeflow

import "example.com/unspool/internal/unwinding/insn"

// A file may hold code that keeps to a convention of its own, as V8's built-in
// functions do: only the frame pointer survives a call, and a callee pops its
// arguments.
//
//	push %rbp
//	mov  %rsp, %rbp
//	mov  (%rdi), %rbx    // rbx was not saved
//	...
//	ret  $8
//
// Under the ABI such code refutes itself, so it is analysed a second time, with
// only the frame pointer and the return address owed to the caller. That refutes
// much less, so it takes a symbol to say where the function lies.

// mayBeForeign reports whether u is a function that made no sense under the ABI.
func (u *unit) mayBeForeign() bool {
	first := u.listing[0]
	neverEntered := !first.settled && !first.externalJumpTarget
	return u.isFunction() && (u.breaksABI || neverEntered)
}

// withoutABI returns an Analyzer of the same code for which only the frame pointer
// is preserved. It has no caches, and serves for one Closed unit or one probe.
func (a *Analyzer) withoutABI() *Analyzer {
	arch := *a.arch
	for _, r := range arch.Preserved {
		if r != arch.FP {
			arch.Scratch |= 1 << r
		}
	}
	arch.Preserved = []insn.Reg{arch.FP}
	return &Analyzer{arch: &arch, src: Source{Arch: arch.Arch, Texts: a.src.Texts, Generated: true}}
}

// isForeignEntry reports whether a function that ignores the ABI begins at pc.
func (a *Analyzer) isForeignEntry(pc uint64) bool {
	return a.withoutABI().newReader().probe(pc) == surelyEntry
}

// foreignTable analyses a function without the ABI.
func (a *Analyzer) foreignTable(b Bounds) *table {
	b.Closed = true
	t := a.withoutABI().analyse(b, newBudget(maxWork), forRules).table()
	for i := range t.rows {
		r := &t.rows[i]
		r.weak = true
		// The row lists the frame pointer alone, and must list the ABI's registers.
		fp := r.preserved[0]
		for j, reg := range a.arch.Preserved {
			r.preserved[j] = lost
			if reg == a.arch.FP {
				r.preserved[j] = fp
			}
		}
	}
	return t
}
