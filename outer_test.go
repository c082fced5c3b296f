package unspool

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

const (
	deepStack               = 0x7000_0000
	recursivePC, culpritPC  = 0x1010, 0x1020
	defaultLimit, pastLimit = 1_049_600, 1000
)

// A recursion is the memory of that many frame records, the last of which leads to culpritPC.
type recursion uint64

func (depth recursion) ReadMemory(p []byte, addr uint64) (int, error) {
	for i := 0; i+8 <= len(p); i += 8 {
		at := addr + uint64(i)
		isLast := (at-deepStack)/16 == uint64(depth)-1
		var word uint64
		switch isReturn := at%16 == 8; {
		case isReturn && isLast:
			word = culpritPC
		case isReturn:
			word = recursivePC
		case !isLast:
			word = at + 16
		}
		binary.LittleEndian.PutUint64(p[i:], word)
	}
	return len(p), nil
}

func TestOutermostFramesOfADeepStack(t *testing.T) {
	const frames = defaultLimit + pastLimit
	sample := capture.Sample{Thread: unwind.Thread{
		Regs:   machine.NewRegs(machine.AMD64, recursivePC, deepStack),
		Space:  new(module.Space).Map(module.Mapping{Start: 0x1000, End: 0x2000, Stepper: unwind.FramePointers{}}),
		Memory: recursion(frames - 1),
	}}
	sample.Thread.Regs.Set(6, deepStack) // rbp

	var stack Stack
	NewTracer(nil).Trace(t.Context(), &stack, &sample)
	if len(stack.Frames) != defaultLimit || stack.End.Reason != unwind.FrameLimit || stack.Outer == nil {
		t.Fatalf("got %d frames, %v and %v", len(stack.Frames), stack.End, stack.Outer)
	}
	if got := stack.Outer.Skipped + len(stack.Outer.Frames); got != pastLimit {
		t.Errorf("got %d frames past the limit, want %d", got, pastLimit)
	}
	if text, want := stack.String(), fmt.Sprintf("#%d %#016x", frames-1, culpritPC); !strings.Contains(text, want) {
		t.Errorf("no %q in\n%s", want, text)
	}

	NewTracer(&Options{Unwind: unwind.Options{MaxFrames: 10}}).Trace(t.Context(), &stack, &sample)
	if len(stack.Frames) != 10 || stack.Outer != nil {
		t.Errorf("with a limit of 10, got %d frames and %v", len(stack.Frames), stack.Outer)
	}
}
