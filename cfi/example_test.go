package cfi_test

import (
	"fmt"
	"log"

	"example.com/unspool/cfi"
	"example.com/unspool/machine"
)

// A JIT describes one function, at 0x1000, that begins with "push %rbp".
func Example() {
	ehFrame := []byte{
		14, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, // a CIE
		0x0c, 7, 8, 0x90, 1, // the CFA is rsp+8, and the return address is below it
		25, 0, 0, 0, 22, 0, 0, 0, // an FDE
		0, 0x10, 0, 0, 0, 0, 0, 0, 0x40, 0, 0, 0, 0, 0, 0, 0, // for 0x1000 to 0x1040
		0x41, 0x0e, 16, 0x86, 2, // after one byte the CFA is rsp+16, and rbp is saved
	}
	table, err := cfi.New(cfi.Section{Arch: machine.AMD64, Data: ehFrame})
	if err != nil {
		log.Fatal(err)
	}
	for row, err := range table.Rows() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%#x: CFA = %s+%d\n", row.Start, machine.AMD64.RegName(row.CFA.Reg), row.CFA.Offset)
	}

	regs := machine.NewRegs(machine.AMD64, 0x1010, 0x7000)
	stack := &machine.Bytes{Addr: 0x7000, Data: []byte{0, 0, 0, 0, 0, 0, 0, 0, 0x42, 0x20, 0, 0, 0, 0, 0, 0}}
	if _, err := table.Step(&regs, stack, regs.PC()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the caller is at %#x, with its stack at %#x\n", regs.PC(), regs.SP())
	// Output:
	// 0x1000: CFA = rsp+8
	// 0x1001: CFA = rsp+16
	// the caller is at 0x2042, with its stack at 0x7010
}
