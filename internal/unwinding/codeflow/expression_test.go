package codeflow_test

import (
	"encoding/binary"
	"fmt"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// scrambled spreads small numbers far apart, so that a result shows what it was made from.
func scrambled(n uint64) uint64 { return (n + 1) * (n + 1) * 0x9e3779b97f4a7c15 >> 24 &^ 7 }

// scrambledMemory holds at each address a word that no other does.
type scrambledMemory struct{}

func (scrambledMemory) ReadMemory(p []byte, addr uint64) (int, error) {
	return copy(p, binary.LittleEndian.AppendUint64(nil, scrambled(addr))), nil
}

// describeExpression evaluates a rule whose CFA is a DWARF expression, and writes
// the result as "[rsp+24]+8", "rsp+8+[rsp+0]", "rsp+8+r11" or "x2+112-x6".
func describeExpression(arch machine.Arch, frameRule *rule.Rule) string {
	const numRegs, maxOffset = 16, 1024
	regs := machine.NewRegs(arch, 0, 0)
	for reg := range machine.Reg(numRegs) {
		regs.Set(reg, scrambled(uint64(reg)))
	}
	var step rule.Step
	if fault := frameRule.Apply(&step, &regs, &rule.Memory{Rest: scrambledMemory{}}, true); fault.Kind != rule.OK {
		return fmt.Sprintf("%+v", fault)
	}
	isSmall := func(n uint64) bool { return n+maxOffset < 2*maxOffset }
	for base := range machine.Reg(numRegs) {
		value := scrambled(uint64(base))
		for offset := int64(-maxOffset); offset < maxOffset; offset += 8 {
			if addend := step.CFA - scrambled(value+uint64(offset)); isSmall(addend) {
				return fmt.Sprintf("[%s%+d]%+d", arch.RegName(base), offset, int64(addend))
			} else if isSmall(addend - value) {
				return fmt.Sprintf("%s%+d+[%[1]s%+[3]d]", arch.RegName(base), int64(addend-value), offset)
			}
		}
		for other := range machine.Reg(numRegs) {
			if offset := step.CFA - value + scrambled(uint64(other)); isSmall(offset) {
				return fmt.Sprintf("%s%+d-%s", arch.RegName(base), int64(offset), arch.RegName(other))
			}
			if offset := step.CFA - value - scrambled(uint64(other)); isSmall(offset) {
				return fmt.Sprintf("%s%+d+%s", arch.RegName(base), int64(offset), arch.RegName(other))
			}
		}
	}
	return "an unknown expression"
}
