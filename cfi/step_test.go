package cfi_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/cfi"
	"example.com/unspool/machine"
)

const stackAddr = 0x7000_0000

func stack(words ...uint64) *machine.Bytes {
	b := &machine.Bytes{Addr: stackAddr}
	for _, w := range words {
		b.Data = le.AppendUint64(b.Data, w)
	}
	return b
}

func TestStepRestoresRegisters(t *testing.T) {
	table := function(
		op(0x0e, uleb(24)),
		op(0x80|rbp, uleb(2)),                         // saved at CFA-16
		op(0x09, uleb(r12), uleb(rax)),                // kept in rax
		op(0x14, uleb(13), uleb(1)),                   // is CFA-8
		op(0x10, uleb(14), block(op(0x48), op(0x1c))), // saved at CFA-24, from the CFA on the stack
		op(0x07, uleb(15)),
	)
	regs := machine.NewRegs(machine.AMD64, funcStart, stackAddr)
	for reg := range machine.Reg(16) {
		if reg != rsp {
			regs.Set(reg, 100+uint64(reg))
		}
	}
	if outcome, err := table.Step(&regs, stack(0x14, 0xb9, 0x4242), funcStart); outcome != machine.Called || err != nil {
		t.Fatal(outcome, err)
	}
	want := map[machine.Reg]uint64{rbx: 103, rbp: 0xb9, rsp: stackAddr + 24, r12: 100, 13: stackAddr + 16, 14: 0x14}
	if diff := cmp.Diff(want, maps.Collect(regs.All())); diff != "" || regs.PC() != 0x4242 {
		t.Errorf("pc = %#x; registers (-want +got):\n%s", regs.PC(), diff)
	}
}

func TestStepOutcomes(t *testing.T) {
	signalCIE := entry(u32(0), []byte("\x01zS\x00"), uleb(1), sleb(-8), []byte{rip, 0}, atEntry)
	for name, c := range map[string]struct {
		table *cfi.Table
		want  machine.Outcome
		err   string
	}{
		"outermost":        {function(op(0x07, uleb(rip))), machine.Outermost, ""},
		"signal":           {x86Table(withFDE(signalCIE, funcStart, 8, uleb(0))), machine.Interrupted, ""},
		"not covered":      {x86Table(plainCIE), machine.Declined, ""},
		"unknown register": {function(op(0x0d, uleb(rbx))), machine.Declined, "rbx is unknown"},
		"short stack":      {function(op(0x0e, uleb(64))), machine.Declined, "0x70000038 cannot be read"},
	} {
		before := machine.NewRegs(machine.AMD64, funcStart, stackAddr)
		regs := before
		got, err := c.table.Step(&regs, stack(0x4242), funcStart)
		if got != c.want || (err == nil) != (c.err == "") || (err != nil && !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%s: got %v, %v; want %v, %q", name, got, err, c.want, c.err)
		}
		if got == machine.Declined && regs != before {
			t.Errorf("%s: the registers changed", name)
		}
	}
}

func TestStepStripsSignature(t *testing.T) {
	const lr, sp = 30, 31
	cie := entry(u32(0), []byte{1, 0}, uleb(4), sleb(-8), []byte{lr}, op(0x0c, uleb(sp), uleb(0)))
	table := mustNew(cfi.Section{Arch: machine.ARM64, Data: withFDE(cie, funcStart, 16, op(0x41), op(0x2d), op(0x41), op(0x2d))})
	var signed []bool
	for row, err := range table.Rows() {
		if err != nil {
			t.Fatal(err)
		}
		signed = append(signed, row.Signed)
	}
	regs := machine.NewRegs(machine.ARM64, funcStart+4, stackAddr)
	regs.Set(lr, 0x002a_ffff_0000_4242)
	if _, err := table.Step(&regs, nil, funcStart+4); err != nil || regs.PC() != 0xffff_0000_4242 || !cmp.Equal(signed, []bool{false, true, false}) {
		t.Errorf("pc = %#x, signed = %v, err = %v", regs.PC(), signed, err)
	}
}

func TestSetRAState(t *testing.T) {
	const lr, sp = 30, 31
	cie := entry(u32(0), []byte{1, 0}, uleb(4), sleb(-8), []byte{lr}, op(0x0c, uleb(sp), uleb(0)))
	setState := func(state uint64, offset int64) []byte { return op(0x2b, uleb(state), sleb(offset)) }
	data := withFDE(cie, funcStart, 16, setState(1, 0), op(0x41), setState(2, -129), op(0x41), setState(0, 0), op(0x41), op(0x2d))
	var signed []bool
	for row, err := range mustNew(cfi.Section{Arch: machine.ARM64, Data: data}).Rows() {
		if err != nil {
			t.Fatal(err)
		}
		signed = append(signed, row.Signed)
	}
	if want := []bool{true, true, false, true}; !cmp.Equal(signed, want) {
		t.Errorf("signed = %v, want %v", signed, want)
	}
}

// evaluate returns the value of an expression that starts on an empty stack.
func evaluate(code []byte) (uint64, error) {
	regs := machine.NewRegs(machine.AMD64, funcStart+11, stackAddr)
	_, err := function(op(0x16, uleb(rip), block(op(0x13), code))).Step(&regs, stack(0x1122334455667788), funcStart)
	return regs.PC(), err
}

func TestExpressions(t *testing.T) {
	n := func(v int64) []byte { return op(0x11, sleb(v)) }
	for name, c := range map[string]struct {
		code []byte
		want int64
	}{
		"addr": {op(0x03, u64(77)), 77}, "lit31": {op(0x4f), 31},
		"const1u": {op(0x08, []byte{0xff}), 255}, "const1s": {op(0x09, []byte{0xff}), -1},
		"const2u": {op(0x0a, u16(0xfffe)), 0xfffe}, "const2s": {op(0x0b, u16(0xfffe)), -2},
		"const4u": {op(0x0c, u32(1<<32-3)), 1<<32 - 3}, "const4s": {op(0x0d, u32(1<<32-3)), -3},
		"const8u": {op(0x0e, u64(1<<40)), 1 << 40}, "constu": {op(0x10, uleb(300)), 300},
		"breg": {op(0x77, sleb(-8)), stackAddr - 8}, "bregx": {op(0x92, uleb(rip), sleb(1)), funcStart + 12},
		"reg": {op(0x57), stackAddr}, "regx": {op(0x90, uleb(rsp)), stackAddr},
		"deref": {cat(op(0x57), op(0x06)), 0x1122334455667788}, "deref_size": {cat(op(0x57), op(0x94, []byte{2})), 0x7788},
		"dup": {cat(n(3), op(0x12), op(0x1e)), 9}, "over": {cat(n(3), n(4), op(0x14)), 3},
		"pick": {cat(n(1), n(2), n(3), op(0x15, []byte{2})), 1}, "swap": {cat(n(1), n(5), op(0x16), op(0x1c)), 4},
		"rot top": {cat(n(1), n(2), n(3), op(0x17)), 2}, "rot bottom": {cat(n(1), n(2), n(3), op(0x17), op(0x13), op(0x13)), 3},
		"abs": {cat(n(-4), op(0x19)), 4}, "neg": {cat(n(4), op(0x1f)), -4}, "not": {cat(n(0), op(0x20)), -1},
		"and": {cat(n(6), n(3), op(0x1a)), 2}, "or": {cat(n(6), n(3), op(0x21)), 7}, "xor": {cat(n(6), n(3), op(0x27)), 5},
		"div": {cat(n(-7), n(2), op(0x1b)), -3}, "div overflow": {cat(n(-1<<63), n(-1), op(0x1b)), -1 << 63},
		"mod": {cat(n(7), n(4), op(0x1d)), 3}, "plus": {cat(n(7), n(4), op(0x22)), 11}, "plus_uconst": {cat(n(7), op(0x23, uleb(200))), 207},
		"shl": {cat(n(1), n(4), op(0x24)), 16}, "shr": {cat(n(-1), n(60), op(0x25)), 15}, "shra": {cat(n(-32), n(4), op(0x26)), -2},
		"eq": {cat(n(1), n(1), op(0x29)), 1}, "ge": {cat(n(-1), n(1), op(0x2a)), 0}, "gt": {cat(n(1), n(-1), op(0x2b)), 1},
		"le": {cat(n(1), n(1), op(0x2c)), 1}, "lt": {cat(n(1), n(1), op(0x2d)), 0}, "ne": {cat(n(1), n(2), op(0x2e)), 1},
		"skip":          {cat(n(1), op(0x2f, u16(2)), n(2), op(0x96)), 1},
		"bra taken":     {cat(n(1), n(9), op(0x28, u16(2)), n(2)), 1},
		"bra not taken": {cat(n(1), n(0), op(0x28, u16(2)), n(2)), 2},
		// GNU ld's rule for the PLT: rsp + 8 + ((rip & 15) >= 11) << 3.
		"plt": {cat(op(0x77, sleb(8)), op(0x80, sleb(0)), op(0x3f), op(0x1a), op(0x3b), op(0x2a), op(0x33), op(0x24), op(0x22)), stackAddr + 16},
	} {
		if got, err := evaluate(c.code); err != nil || int64(got) != c.want {
			t.Errorf("%s = %d, %v; want %d", name, int64(got), err, c.want)
		}
	}
	for want, code := range map[string][]byte{
		"limit of 1000 steps": op(0x2f, u16(0xfffd)),
		"limit of 64 values":  cat(op(0x30), op(0x2f, u16(0xfffc))),
		"not on its stack":    op(0x22),
		"divides by zero":     cat(n(1), n(0), op(0x1d)),
		"out of itself":       cat(n(1), op(0x2f, u16(0xff00))),
		"may not use":         op(0x9c),
		"cannot be read":      cat(n(8), op(0x06)),
		"rbx is unknown":      op(0x73, sleb(0)),
	} {
		if _, err := evaluate(code); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzExpression(f *testing.F) {
	f.Add([]byte{0x77, 0x08, 0x80, 0x00, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22})
	f.Add([]byte{0x77, 0x00, 0x06, 0x12, 0x28, 0xfc, 0xff, 0x17, 0x94, 0x02})
	f.Fuzz(func(t *testing.T, code []byte) {
		first, err1 := evaluate(code)
		second, err2 := evaluate(code)
		if first != second || (err1 == nil) != (err2 == nil) {
			t.Fatalf("%#x, %v, and then %#x, %v", first, err1, second, err2)
		}
	})
}
