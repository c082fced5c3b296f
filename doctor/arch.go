package doctor

import (
	"bytes"
	"encoding/binary"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// This file holds all that is particular to an architecture.

// goKeepsFramePointers reports whether the Go compiler does, which no flag changes.
func goKeepsFramePointers(arch machine.Arch) bool { return arch != machine.RISCV64 }

// isInKernelHalf reports whether addr is in the upper half of the address space,
// which all three architectures give to the kernel.
func isInKernelHalf(addr uint64) bool { return int64(addr) < 0 }

// hasKernelTopByte reports whether addr starts as the kernel's own addresses do. Most
// words that are in its half by chance do not.
func hasKernelTopByte(addr uint64) bool { return addr>>56 == 0xff }

// frameEvidence collects what a function's rows of CFI show about its frame. Each
// field is set if any one row shows it.
type frameEvidence struct {
	span
	hasFrame        bool
	hasFramePointer bool
	savesPair       bool // on arm64, x29 and x30 are saved side by side
	isSpecial       bool // it is an outermost frame or a signal trampoline
}

func (ev *frameEvidence) addRow(row *dwarfcfi.Row, arch machine.Arch) {
	abi := rule.ABIOf(arch)
	cfa, fp, ret := row.CFA, row.Cell(abi.FP), row.Cell(row.ReturnReg)
	if row.Signal || ret.Kind == dwarfcfi.Undefined {
		ev.isSpecial = true
	}

	cfaOnFP := cfa.Kind == dwarfcfi.ValueReg && cfa.Reg == abi.FP
	savesReturn := ret.Kind == dwarfcfi.AtOffset
	// A frame record is the caller's frame pointer, with the return address just above it.
	savesPair := savesReturn && fp.Kind == dwarfcfi.AtOffset && fp.Offset == ret.Offset-8

	var hasFrame, hasFramePointer bool
	switch arch {
	case machine.AMD64:
		// Even a leaf has the return address on the stack, so that is not yet a frame.
		asAtEntry := cfa.Reg == abi.SP && cfa.Offset == 8
		hasFrame = cfa.Kind == dwarfcfi.ValueReg && !asAtEntry
		pointsAtRecord := cfaOnFP && savesPair && cfa.Offset == 16
		// A function that realigns its stack finds the saved rbp by an expression on rbp.
		realignsStack := fp.Kind == dwarfcfi.AtExpr
		hasFramePointer = pointsAtRecord || realignsStack
	case machine.ARM64:
		hasFrame = savesReturn
		// A function's cold part starts with the frame already made.
		isColdPart := row.Start == row.FuncStart
		hasFramePointer = savesPair && (cfaOnFP || isColdPart)
		ev.savesPair = ev.savesPair || savesPair
	case machine.RISCV64:
		hasFrame = savesReturn
		hasFramePointer = savesPair && cfaOnFP
	}
	ev.hasFrame = ev.hasFrame || hasFrame
	ev.hasFramePointer = ev.hasFramePointer || hasFramePointer
}

// frameKind gives the verdict, once all the function's rows have been added.
func (ev *frameEvidence) frameKind(m *objfile.OpenModule) frameKind {
	switch {
	case ev.isSpecial:
		return noFrame
	case ev.hasFramePointer:
		return withFramePointer
	case ev.savesPair && setsX29(m.Main.At(ev.start), ev.end-ev.start):
		return withFramePointer
	case ev.hasFrame, callsWithoutFrame(m, ev.span):
		return withoutFramePointer
	}
	return noFrame
}

// callsWithoutFrame reports whether a function that never moves the stack pointer is no
// leaf. On x86-64 a call needs no frame if the compiler sees that the callee needs no
// aligned stack. Elsewhere a caller must save its return address, which its table shows.
func callsWithoutFrame(m *objfile.OpenModule, f span) bool {
	if m.Main.Arch != machine.AMD64 {
		return false
	}
	// Most leaves have no byte that starts a call, and need not be decoded.
	const callDirect, callIndirect = 0xe8, 0xff
	code := m.Main.At(f.start)
	code = code[:min(len(code), f.size(), maxScan)]
	if bytes.IndexByte(code, callDirect) < 0 && bytes.IndexByte(code, callIndirect) < 0 {
		return false
	}
	analyzer, _ := codeflow.Of(m) // code that cannot be read shows no call
	return analyzer != nil && analyzer.MakesCall(f.start, f.end)
}

// maxScan keeps table entries that overlap from costing quadratic time.
const maxScan = 64 << 10

// setsX29 looks for "add x29, sp, #n", of which "mov x29, sp" is one. GCC keeps
// the CFA on sp, so its rows do not tell a frame record from two saved registers.
func setsX29(code []byte, size uint64) bool {
	const mask, addX29SP = 0xff8003ff, 0x910003fd
	code = code[:min(uint64(len(code)), size, maxScan)]
	for ; len(code) >= 4; code = code[4:] {
		if binary.LittleEndian.Uint32(code)&mask == addX29SP {
			return true
		}
	}
	return false
}
