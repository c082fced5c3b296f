package codeflow

import "example.com/unspool/internal/unwinding/insn"

// A valueKind is what is known of a register.
type valueKind uint8

const (
	unknown  valueKind = iota
	constant           // the number off
	relative           // what reg held on entry, plus off; with the stack pointer as reg, the CFA plus off
	aligned            // what the stack pointer was rounded down to, plus off
	toCFA              // the distance from there to the CFA, plus off
	loaded             // what memory holds at the relative value with this reg and off
	indexed            // taken from a table, as the target of a switch is
	global             // taken from a fixed address, as the target of a PLT stub is
)

// A value is what a register holds, or the address of a stack slot. The zero value
// is unknown.
type value struct {
	kind valueKind
	reg  insn.Reg
	off  int64
}

func number(n int64) value      { return value{kind: constant, off: n} }
func original(r insn.Reg) value { return value{kind: relative, reg: r} }

func (v value) known() bool { return v.kind != unknown }

// isOriginal reports whether v is just what v.reg held on entry.
func (v value) isOriginal() bool { return v.kind == relative && v.off == 0 }

// hasOffset reports whether a number can be added to v with nothing lost.
func (v value) hasOffset() bool { return v.kind == constant || v.kind == relative || v.kind == aligned }

// sameBase reports whether v and w differ by no more than their offsets.
func (v value) sameBase(w value) bool { return v.kind == w.kind && v.reg == w.reg }

// isAbove reports whether v is known to be a higher address than w.
func (v value) isAbove(w value) bool { return v.sameBase(w) && v.off > w.off }

func (v value) plus(n int64) value {
	switch v.kind {
	case constant, relative, aligned, toCFA:
		v.off += n
	case loaded, global:
		if n != 0 {
			return value{}
		}
	}
	return v
}

// sum adds two registers. If neither is a constant, the result is taken for a jump
// table's base plus one of its entries.
func sum(a, b value) value {
	switch {
	case b.kind == constant && a.hasOffset():
		return a.plus(b.off)
	case a.kind == constant && b.hasOffset():
		return b.plus(a.off)
	}
	return value{kind: indexed}
}

// A stackSlot is an address on the stack. It takes half the room of a value, which
// counts because states are copied often. The zero value is no slot.
type stackSlot struct {
	kind valueKind
	reg  insn.Reg
	off  int32
}

// slotAt returns no slot if the address is out of range.
func slotAt(address value) stackSlot {
	if address.off != int64(int32(address.off)) {
		return stackSlot{}
	}
	return stackSlot{address.kind, address.reg, int32(address.off)}
}

func (s stackSlot) known() bool    { return s.kind != unknown }
func (s stackSlot) address() value { return value{s.kind, s.reg, int64(s.off)} }
