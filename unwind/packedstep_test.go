package unwind

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

func TestRegSlotsMatchRegs(t *testing.T) {
	got, want := machine.NewRegs(machine.ARM64, 1, 2), machine.NewRegs(machine.ARM64, 1, 2)
	for reg := range machine.Reg(generalSlots) {
		want.Set(reg, 100+uint64(reg))
		slotsOf(&got).general[reg] = 100 + uint64(reg)
		slotsOf(&got).known |= 1 << reg
		if got != want {
			t.Fatalf("register %d: got %v, want %v", reg, got, want)
		}
	}
}

const (
	randomCode, randomCodeSize = 0x1000, 32
	randomStack, randomWords   = 0x7000, 96
)

// randomRule is mostly of the ordinary kind, with every oddity now and then.
func randomRule(rng *rand.Rand, abi *rule.ABI) frameRule {
	words := 1 + rng.Int32N(8)
	slot := func() rule.Loc { return rule.Loc{Kind: rule.AtCFA, Offset: -wordSize * (1 + rng.Int32N(words))} }
	r := frameRule{method: []Method{CFI, CFI, SFrame, Instructions}[rng.IntN(4)]}
	r.CFA = rule.Loc{Kind: rule.RegPlus, Reg: abi.SP, Offset: wordSize * words}
	if rng.IntN(8) == 0 {
		r.CFA.Reg = abi.FP
	}
	r.Return = slot()
	r.Outermost = rng.IntN(30) == 0
	for range rng.IntN(16) {
		if reg := machine.Reg(rng.IntN(abi.NumRegs)); reg != abi.SP {
			r.Regs[reg] = slot()
		}
	}
	if abi.HasLinkRegister() && rng.IntN(4) > 0 {
		r.Regs[abi.Link] = r.Return
	}
	oddities := []rule.Loc{
		{Kind: rule.Lost}, {Kind: rule.Same}, {Kind: rule.CFAPlus}, {Kind: rule.RegPlus, Reg: 3},
		{Kind: rule.AtCFA}, {Kind: rule.AtCFA, Offset: -wordSize * (words + 1)},
	}
	for rng.IntN(3) == 0 {
		r.Regs[rng.IntN(abi.NumRegs)] = oddities[rng.IntN(len(oddities))]
	}
	return r
}

// randomThread returns a thread whose code has random rules in u's cache.
func randomThread(rng *rand.Rand, u *Unwinder, a machine.Arch) *Thread {
	abi := rule.ABIOf(a)
	// The second mapping makes some callers lie in another than their callee.
	const middle = randomCode + randomCodeSize - 4
	space := new(module.Space).Map(
		module.Mapping{Start: randomCode, End: middle},
		module.Mapping{Start: middle, End: randomCode + randomCodeSize})
	for pc := uint64(randomCode); pc < randomCode+randomCodeSize; pc++ {
		var r region
		r.find(bridge.RangesOf(space), pc)
		for _, exact := range []bool{false, true} {
			whole := randomRule(rng, abi)
			short := whole.shorten(a, exact)
			whole.packed = whole.pack(abi, short)
			_, entry := u.cache.add(keyOf(r.codeID(pc), a, exact), &whole, short)
			entry.recordCallCheck(rng.IntN(8) > 0)
		}
	}
	value := func() uint64 {
		switch rng.IntN(16) {
		case 0:
			return 0
		case 1, 2:
			return randomStack + wordSize*rng.Uint64N(randomWords)
		}
		return randomCode + rng.Uint64N(randomCodeSize)
	}
	thread := &Thread{Space: space, Stack: machine.Bytes{Addr: randomStack}}
	thread.Regs = machine.NewRegs(a, randomCode+1, randomStack-wordSize+wordSize*rng.Uint64N(8))
	thread.Regs.Set(abi.FP, randomStack+wordSize*rng.Uint64N(16))
	thread.Regs.Set(0, value())
	for range rng.IntN(randomWords) {
		thread.Stack.Data = binary.LittleEndian.AppendUint64(thread.Stack.Data, value())
	}
	return thread
}

// A Cursor must give what the full path does when it applies each rule as it stands.
func TestPackedStepsEqualFullSteps(t *testing.T) {
	packedSteps := 0
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		u := New(&Options{MaxFrames: 3 + rng.IntN(12), CacheBytes: 1 << 18})
		thread := randomThread(rng, u, []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64}[seed%3])
		var c Cursor
		var full fullPath
		var want machine.Regs
		c.Reset(u, thread)
		full.reset(u, thread)
		for !full.ended() {
			full.acceptFrame()
			if full.ended() {
				break
			}
			frame := full.frame
			want = full.regs
			full.scratch.ForgetIn(&want)
			full.stepToCaller()
			if !c.Next() || c.Frame() != frame || c.Regs() != want || c.cfa != full.calleeCFA {
				t.Fatalf("seed %d: got %+v with %v and CFA %#x\nwant %+v with %v and CFA %#x",
					seed, c.Frame(), c.Regs(), c.cfa, frame, want, full.calleeCFA)
			}
			if c.stepsPacked {
				packedSteps++
			}
		}
		for range 2 {
			if c.Next() || c.End().Reason != full.end.Reason || c.End().Addr != full.end.Addr || c.Regs() != want {
				t.Fatalf("seed %d: ended as %v with %v, want %v with %v", seed, c.End(), c.Regs(), full.end, want)
			}
		}
	}
	if packedSteps < 3000 {
		t.Errorf("only %d steps were packed", packedSteps)
	}
}
