package unwind_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// The function at 0x1000 was called from 0x1110, in one called from 0x1210.
func TestGeneratedCode(t *testing.T) {
	names, err := symbol.ReadPerfMap(strings.NewReader("1000 100 leaf\n1100 100 caller\n1200 100 root\n"))
	if err != nil {
		t.Fatal(err)
	}
	const base, stale = 0x7000, 0x12f0
	var stack []byte
	for _, word := range []uint64{
		stale,       // +0   a local of leaf's, where an earlier call left this
		base + 0x20, // +8   leaf's record
		0x1110,      // +16
		42,          // +24  an argument
		0,           // +32  caller's record
		0x1210,      // +40
	} {
		stack = binary.LittleEndian.AppendUint64(stack, word)
	}
	// call +0; call +0; ret: to analysis, a function that never makes a frame.
	code := []byte{0xe8, 0, 0, 0, 0, 0xe8, 0, 0, 0, 0, 0xc3}
	// The JVM keeps data before a function, and its last byte may read as a push:
	// push %rax; push %rbp; mov %rsp,%rbp; call *%rsi; call *%rsi; ud2
	afterData := []byte{0x50, 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0xff, 0xd6, 0x0f, 0x0b}
	for _, test := range []struct {
		name       string
		pc, sp, fp uint64
		code       []byte
	}{
		{"on entry", 0x1000, base + 16, base + 32, nil},
		{"after a check", 0x100e, base + 16, base + 32, nil},
		{"after the push", 0x100f, base + 8, base + 32, nil},
		{"with its record made", 0x1004, base + 8, base + 8, nil},
		{"in its body", 0x1040, base, base + 8, nil},
		{"in a frame that a callee made", 0x1005, base + 8, base + 8, code},
		{"after data that reads as a push", 0x1007, base + 8, base + 8, afterData},
	} {
		thread := unwind.Thread{
			Regs:   machine.NewRegs(machine.AMD64, test.pc, test.sp),
			Space:  new(module.Space).Map(module.Mapping{Start: 0x1000, End: 0x2000, Resolver: names}),
			Stack:  machine.Bytes{Addr: base, Data: stack},
			Memory: &machine.Bytes{Addr: 0x1000, Data: test.code},
		}
		rbp, _ := machine.AMD64.Reg("rbp")
		thread.Regs.Set(rbp, test.fp)
		u := unwind.New(nil)
		for range 2 { // the second time from the cache
			var got []uint64
			frames, end := u.Append(nil, &thread)
			for _, f := range frames {
				got = append(got, f.PC)
			}
			if want := []uint64{test.pc, 0x1110, 0x1210}; !slices.Equal(got, want) || end.Reason != unwind.ZeroLink {
				t.Errorf("%s: got %x (%v), want %x", test.name, got, end, want)
			}
		}
	}
}
