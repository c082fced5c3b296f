package record

import (
	"encoding/hex"
	"testing"
)

func TestDecode(t *testing.T) {
	tests := []struct {
		arch       *arch
		code, text string
		want       op
	}{
		{x86, "e800000000", "call rel32", opCall},
		{x86, "67e800000000", "addr32 call", opCall},
		{x86, "41ffd4", "call *%r12", opCall},
		{x86, "3effe0", "notrack jmp *%rax", opIndirectJump},
		{x86, "f3c3", "rep ret", opReturn},
		{x86, "ff30", "push (%rax)", opOther},
		{x86, "0f05", "syscall", opSyscall},
		{arm64, "00000094", "bl", opCall},
		{arm64, "00000014", "b", opOther},
		{arm64, "20003fd6", "blr x1", opCall},
		{arm64, "22083fd7", "blraa x1, x2", opCall},
		{arm64, "20021fd6", "br x17", opIndirectJump},
		{arm64, "c0035fd6", "ret", opReturn},
		{arm64, "ff0b5fd6", "retaa", opReturn},
		{arm64, "010000d4", "svc #0", opSyscall},
		{arm64, "40fc5f88", "ldaxr", opLoadExclusive},
		{arm64, "417c1188", "stxr", opStoreExclusive},
		{arm64, "417ce088", "casa", opOther},
		{riscv64, "ef000000", "jal ra", opCall},
		{riscv64, "ef020000", "jal t0", opMillicodeCall},
		{riscv64, "6f000000", "j", opOther},
		{riscv64, "67030e00", "jalr t1, t3", opIndirectJump},
		{riscv64, "8297", "c.jalr a5", opCall},
		{riscv64, "8280", "c.jr ra", opReturn},
		{riscv64, "8282", "c.jr t0", opIndirectJump},
		{riscv64, "0290", "c.ebreak", opOther},
		{riscv64, "73000000", "ecall", opSyscall},
	}
	for _, test := range tests {
		code := make([]byte, test.arch.maxInstructionSize)
		if _, err := hex.Decode(code, []byte(test.code)); err != nil {
			t.Fatal(err)
		}
		if got := test.arch.decode(code).op; got != test.want {
			t.Errorf("%s %s: got op %d, want %d", test.arch.name, test.text, got, test.want)
		}
	}
}
