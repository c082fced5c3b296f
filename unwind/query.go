package unwind

import (
	"fmt"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// A ruleQuery is an address whose rule is wanted, with the means to read the code
// and tables around it. It is what each method is given.
type ruleQuery struct {
	arch  machine.Arch
	pc    uint64 // a process address
	exact bool   // pc was interrupted, and is not a return address
	sp    uint64 // that of the frame which asks, or 0 if unknown

	// If the code has a file, these are set. The file is open only during withQuery.
	file *objfile.OpenModule
	bias uint64 // an ELF address plus bias is a process address

	// If it has none, it is read from memory, within the mapping [start, end).
	memory     machine.Memory
	start, end uint64
	captured   *capturedCode

	// row is the row of CFI from which the rule came, if it did.
	row       *dwarfcfi.Row
	inEHFrame bool // and not in .debug_frame
	wholeRow  bool // the rule serves for all of it; see span.go

	// These are scratch space.
	buffer    [64]byte
	lookahead codeflow.Lookahead
	effect    insn.Effect
}

// addr returns the address to look up, which is an ELF address if there is a file.
// For a return address it lies in the call before: after a call that never returns
// comes another function.
func (q *ruleQuery) addr() uint64 { return Frame{PC: q.pc, Exact: q.exact}.Addr() - q.bias }

// code returns the n bytes at a process address, or nil if they cannot be read.
// n is at most 64, and the bytes are valid until the next call.
func (q *ruleQuery) code(addr uint64, n int) []byte {
	if q.file != nil {
		code := q.file.Main.At(addr - q.bias)
		if len(code) < n {
			return nil
		}
		return code[:n]
	}
	got, _ := q.memory.ReadMemory(q.buffer[:n], addr)
	if got < n {
		return nil
	}
	return q.buffer[:n]
}

// withQuery calls fn with the query for f, which lies in p.region. An error means
// that the region's file cannot be used.
func (p *fullPath) withQuery(f Frame, fn func(*ruleQuery)) error {
	q, r := &p.query, &p.region
	q.arch, q.pc, q.exact = p.arch, f.PC, f.Exact
	q.sp = f.SP
	q.file, q.bias = nil, 0
	q.memory = &p.mem
	q.start, q.end = r.start, r.end
	q.row, q.inEHFrame = &p.row, false
	if r.file == nil {
		q.captured = &p.u.captured
		fn(q)
		q.captured = nil // A pooled fullPath must not keep the Unwinder alive.
		return nil
	}
	return r.file.Use(func(file *objfile.OpenModule) error {
		if file.Main.Arch != p.arch {
			return fmt.Errorf("%s: the file is for %v, but the thread is %v", file.Main.Path, file.Main.Arch, p.arch)
		}
		// For a trampoline at the start of its mapping, f.Addr() lies outside it.
		inside := max(f.Addr(), r.start)
		elfAddr, ok := file.Main.Addr(r.fileOffset(inside))
		if !ok {
			return r.errOutsideFile(inside)
		}
		q.file, q.bias = file, inside-elfAddr
		defer func() { q.file = nil }()
		fn(q)
		return nil
	})
}
