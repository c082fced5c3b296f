package unwind_test

import (
	"slices"
	"strings"
	"testing"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// A row that has served one address is not simply believed at the next: the code there
// may do what the table leaves out.
func TestKnownRowIsCheckedAtEachAddress(t *testing.T) {
	const a = machine.AMD64
	abi := abis[a]
	const padding = 40
	nops := strings.Repeat("90", padding)
	// sub $8,%rsp; nops
	prologue, framed := "4883ec08"+nops, cfi(advance(4), defCFA(abi.sp, 16))
	space := program(t, a,
		function{code: "ffd0 f4", cfi: cfi(undefined(abi.ret))}, // call *%rax; hlt
		function{
			// push %rax; push %rcx; inc %eax; pop %rcx; pop %rax; add $8,%rsp; ret
			code: prologue + "50 51 ffc0 59 58 4883c408 c3" + filler(20),
			cfi:  cfi(framed, advance(padding+10), defCFA(abi.sp, 8)),
		},
	)
	caller, stale := at(0, 2), at(1, 1)
	thread := func(pc uint64, stack ...uint64) *unwind.Thread {
		return &unwind.Thread{Regs: machine.NewRegs(a, pc, stackAddr), Space: space, Stack: words(stackAddr, stack...)}
	}
	u := unwind.New(nil)
	for _, pc := range []uint64{at(1, 4), at(1, 5), at(1, 6)} {
		expectFrom(t, u, thread(pc, stale, caller), unwind.Complete, pc, caller)
	}
	afterPushes := at(1, 4+padding+2)
	expectFrom(t, u, thread(afterPushes, 1, 2, stale, caller), unwind.Complete, afterPushes, caller)
	atReturn := at(1, 4+padding+10)
	expectFrom(t, u, thread(atReturn, caller, stale), unwind.Complete, atReturn, caller)

	otherArch := thread(at(1, 8), stale, caller)
	otherArch.Regs = machine.NewRegs(machine.ARM64, at(1, 8), stackAddr)
	expectFrom(t, u, otherArch, unwind.NoModule, at(1, 8))
}

// Wherever a thread is interrupted, a cache that has seen all the addresses before gives
// the frames that an empty one does.
func TestFramesDoNotDependOnNeighbouringAddresses(t *testing.T) {
	const a = machine.AMD64
	abi := abis[a]
	const sigreturn = "48c7c00f000000 0f05" // mov $15,%rax; syscall
	// sub $8,%rsp, and then a body that the table describes with one row.
	body := func(size int) string { return "4883ec08" + strings.Repeat("90", size) }
	table := cfi(advance(4), defCFA(abi.sp, 16), advance(40), defCFA(abi.sp, 8))
	space := program(t, a,
		function{code: "ffd0 f4", cfi: cfi(undefined(abi.ret))}, // call *%rax; hlt
		function{code: body(36) + "4883c408 c3" + filler(40), cfi: table},
		function{code: body(20) + sigreturn + filler(16), cfi: table},
	)
	shared := unwind.New(nil)
	for pc := at(1, 0); pc < at(3, 0); pc++ {
		stack := words(stackAddr, at(0, 2), at(0, 2))
		thread := &unwind.Thread{Regs: machine.NewRegs(a, pc, stackAddr), Space: space, Stack: stack}
		want, _ := unwind.New(nil).Append(nil, thread)
		if got, _ := shared.Append(nil, thread); !slices.Equal(got, want) {
			t.Errorf("at %#x: got %#v, want %#v", pc, got, want)
		}
	}
}
