package doctor

import (
	"encoding/binary"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A frameJudge tells from a function's rows of CFI whether it needs a frame,
// and whether it keeps a frame pointer.
type frameJudge struct {
	span
	framed  bool // in some row
	pointer bool // some row shows a frame pointer
	record  bool // arm64: some row shows x29 and x30 saved as a pair
	special bool // an outermost frame, a trampoline or a PLT
}

func (j *frameJudge) see(row *dwarfcfi.Row, arch machine.Arch) {
	abi := rule.ABIOf(arch)
	cfa, fp, ret := row.CFA, row.Cell(abi.FP), row.Cell(row.ReturnReg)
	onFP := cfa.Kind == dwarfcfi.ValueReg && cfa.Reg == abi.FP
	paired := fp.Kind == dwarfcfi.AtOffset && ret.Kind == dwarfcfi.AtOffset && fp.Offset == ret.Offset-8
	j.special = j.special || row.Signal || ret.Kind == dwarfcfi.Undefined

	switch arch {
	case machine.AMD64:
		// Even a leaf has the return address on the stack. A function that
		// realigns its stack finds the saved rbp by an expression on rbp.
		j.framed = j.framed || cfa.Kind == dwarfcfi.ValueReg && (cfa.Reg != abi.SP || cfa.Offset != 8)
		j.pointer = j.pointer || onFP && paired && cfa.Offset == 16 || fp.Kind == dwarfcfi.AtExpr
	case machine.ARM64:
		j.framed = j.framed || ret.Kind == dwarfcfi.AtOffset
		j.record = j.record || paired
		// A function's cold part starts with the frame already made.
		j.pointer = j.pointer || paired && (onFP || row.Start == row.FuncStart)
	case machine.RISCV64:
		j.framed = j.framed || ret.Kind == dwarfcfi.AtOffset
		j.pointer = j.pointer || onFP && paired
	}
}

func (j *frameJudge) verdict(f *objfile.ELF) frameKind {
	switch {
	case j.special:
		return noFrame
	case j.pointer, j.record && setsX29(f.At(j.start), j.end-j.start):
		return withPointer
	case j.framed:
		return withoutPointer
	}
	return noFrame
}

// setsX29 looks for "add x29, sp, #n", of which "mov x29, sp" is one. GCC keeps
// the CFA on sp, so its rows do not tell a frame record from two saved registers.
func setsX29(code []byte, size uint64) bool {
	const mask, addX29SP = 0xff8003ff, 0x910003fd
	const maxScan = 64 << 10 // keeps entries that overlap from costing quadratic time
	code = code[:min(uint64(len(code)), size, maxScan)]
	for ; len(code) >= 4; code = code[4:] {
		if binary.LittleEndian.Uint32(code)&mask == addX29SP {
			return true
		}
	}
	return false
}
