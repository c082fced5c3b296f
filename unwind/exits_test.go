package unwind_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// The first two are modelled on ResumeGeneratorTrampoline and CallFunction.
const codeWithoutABI = `
.macro function name
.type \name, @function
\name:
.endm
function Builtins_Resume
	je 3f
	call *%rbx
3:	pop %rax
1:	dec %rcx
	jl 2f
	push 15(%rbx,%rcx,8)
	jmp 1b
2:	push %rax
	mov 39(%rdi), %rcx
	jmp *%rcx
.size Builtins_Resume, .-Builtins_Resume

function Builtins_Adapt
	test %rbx, %rbx
	jle 2f
	mov %rsp, %r8
	sub %rbx, %rsp
	mov (%r8,%r11,8), %r10
	mov %r10, (%rsp,%r11,8)
2:	mov 39(%rdi), %rcx
	jmp *%rcx
.size Builtins_Adapt, .-Builtins_Adapt

function caller
	call *%rax
	ud2
.size caller, .-caller
`

func stackOfWords(addr uint64, words ...uint64) machine.Bytes {
	b := machine.Bytes{Addr: addr}
	for _, word := range words {
		b.Data = binary.LittleEndian.AppendUint64(b.Data, word)
	}
	return b
}

func TestBuiltinsThatMoveTheirReturnAddress(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "v8.s"), []byte(codeWithoutABI), 0o666); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, testenv.Tool(t, "gcc"), "-shared", "-nostdlib", "v8.s", "-o", "v8.so")
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	file := store.Module(module.Ref{Path: filepath.Join(dir, "v8.so")})
	const base = 0x100000
	address := func(name string) uint64 {
		addr, err := symbol.New(nil).Address(file, name)
		if err != nil {
			t.Fatal(err)
		}
		return base + addr
	}
	back := address("caller") + 2
	rax, _ := machine.AMD64.Reg("rax")
	rbp, _ := machine.AMD64.Reg("rbp")
	for _, test := range []struct {
		name         string
		pc, rax, top uint64
		hasCaller    bool
	}{
		{"in a register", address("Builtins_Resume") + 14, back, 1, true},
		{"before a call that may be skipped", address("Builtins_Resume"), 1, back, true},
		{"after it was moved", address("Builtins_Adapt") + 19, 1, back, true},
		{"before it is moved, with a stale one on top", address("Builtins_Adapt") + 11, 1, back, false},
	} {
		thread := unwind.Thread{
			Regs:  machine.NewRegs(machine.AMD64, test.pc, 0x7000),
			Space: new(module.Space).Map(module.Mapping{Start: base, End: base + 0x2000, Module: file}),
			Stack: stackOfWords(0x7000, test.top, 2, 3, 4),
		}
		thread.Regs.Set(rax, test.rax)
		thread.Regs.Set(rbp, 0x7010)
		frames, end := unwind.New(nil).Append(nil, &thread)
		if (len(frames) > 1) != test.hasCaller || (test.hasCaller && frames[1].PC != back) {
			t.Errorf("%s: got %+v (%v)", test.name, frames, end)
		}
	}
}

// CPython's JIT uses every register, and pushes one only to align the stack.
func TestGeneratedCodeThatPreservesNoRegister(t *testing.T) {
	code := []byte{
		0xff, 0xd0, // 0x1000: call *%rax
		0x0f, 0x0b, // 0x1002: ud2
		0x50,       // 0x1004: push %rax
		0xff, 0xd1, // 0x1005: call *%rcx
		0x48, 0x89, 0xc3, // 0x1007: mov %rax, %rbx
		0x48, 0x83, 0xc5, 0x08, // add $8, %rbp
		0x58, // pop %rax
		0xc3, // ret
	}
	thread := unwind.Thread{
		Regs:   machine.NewRegs(machine.AMD64, 0x1007, 0x7000),
		Space:  new(module.Space).Map(module.Mapping{Start: 0x1000, End: 0x2000}),
		Stack:  stackOfWords(0x7000, 0x1007, 0x1002, 0, 0),
		Memory: &machine.Bytes{Addr: 0x1000, Data: code},
	}
	frames, end := unwind.New(nil).Append(nil, &thread)
	if len(frames) < 2 || frames[1] != (unwind.Frame{PC: 0x1002, SP: 0x7010, Method: unwind.Instructions}) {
		t.Errorf("got %+v (%v)", frames, end)
	}
}
