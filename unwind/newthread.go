package unwind

import "example.com/unspool/machine"

// A thread that has not run yet stands just after its parent's clone system
// call. No rule can say so, as the parent stands at the same address: only the
// registers tell them apart.

const (
	sysClone  = 220 // on arm64 and riscv64
	sysClone3 = 435
)

// cloneCalls has the code that ends in such a call, and its registers. On x86-64
// the result has overwritten the number, which must be read from the code.
var cloneCalls = [...]struct {
	code                   []string
	number, result, second machine.Reg
}{
	machine.AMD64:   {code: []string{"\xb8\x38\x00\x00\x00\x0f\x05", "\xb8\xb3\x01\x00\x00\x0f\x05"}, result: 0, second: 4},
	machine.ARM64:   {code: []string{"\x01\x00\x00\xd4"}, number: 8, result: 0, second: 1},
	machine.RISCV64: {code: []string{"\x73\x00\x00\x00"}, number: 17, result: 10, second: 11},
}

// mayFollowClone reports whether s is interrupted right after what may be a clone.
func mayFollowClone(s *site, r *frameRule) bool {
	// The Go table has its own way, and on x86-64 the FDE ends before the call.
	if !s.exact || r.method == GoTable || s.arch == machine.AMD64 && r.method == CFI {
		return false
	}
	for _, code := range cloneCalls[s.arch].code {
		if string(s.code(s.pc-uint64(len(code)), len(code))) == code {
			return true
		}
	}
	return false
}

// isNewThread reports whether the registers are those of a child on a stack of
// its own. The second argument is that stack, and is zero for a fork; for clone3,
// which the C libraries use only with a stack, it is a size.
func (w *walker) isNewThread() bool {
	c := &cloneCalls[w.arch]
	number, _ := w.regs.Get(c.number)
	result, known := w.regs.Get(c.result)
	second, _ := w.regs.Get(c.second)
	return known && result == 0 && second != 0 && (w.arch == machine.AMD64 || number == sysClone || number == sysClone3)
}
