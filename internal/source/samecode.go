package source

import "example.com/unspool/machine"

// HoldsOtherCode reports whether the memory at addr is known not to be a copy of
// code. A copy may differ in places, because a JIT compiler patches its calls and
// constants, and a debugger sets breakpoints.
func HoldsOtherCode(mem machine.Memory, addr uint64, code []byte) bool {
	found := make([]byte, min(len(code), PageSize))
	n, _ := mem.ReadMemory(found, addr) // what cannot be read shows nothing
	differences := 0
	for i, b := range found[:n] {
		if b != code[i] {
			differences++
		}
	}
	return differences > n/4
}
