package capturetest

import (
	"bytes"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/unwind"
)

// Analysing code takes a hundred times as long as reading a capture, and has its
// own fuzz target.
var quickUnwinder = unwind.New(&unwind.Options{MaxFrames: 64, Methods: []unwind.Method{unwind.CFI, unwind.Signal, unwind.FramePointer}})

// CheckRoundTrip unwinds whatever can be read from data, and requires that it can be
// saved as a snapshot with the same registers and stacks.
func CheckRoundTrip(t *testing.T, data []byte) {
	samples := ReadStream(t, data, capture.Options{}).Samples
	samples = samples[:min(len(samples), 4)]
	if len(samples) == 0 {
		return
	}
	for _, s := range samples {
		quickUnwinder.Append(nil, &s.Thread)
		s.Thread.Memory = nil // or the Writer would analyse code
	}
	back := ReadStream(t, SnapshotOf(t, samples...), capture.Options{})
	if back.Err != nil || len(back.Samples) != len(samples) {
		t.Fatalf("wrote %d samples, and read %d: %v", len(samples), len(back.Samples), back.Err)
	}
	for i, s := range samples {
		a, b := &s.Thread, &back.Samples[i].Thread
		if a.Regs != b.Regs || !slices.Equal(a.Recorded, b.Recorded) {
			t.Fatalf("sample %d changed from %+v to %+v", i, a, b)
		}
		stack := make([]byte, len(a.Stack.Data))
		if n, _ := b.Stack.ReadMemory(stack, a.Stack.Addr); n < len(stack) && b.Memory != nil {
			_, _ = b.Memory.ReadMemory(stack[n:], a.Stack.Addr+uint64(n))
		}
		if !bytes.Equal(stack, a.Stack.Data) {
			t.Fatalf("the stack of sample %d changed", i)
		}
	}
}
