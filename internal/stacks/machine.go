package stacks

import (
	"slices"

	"example.com/unspool/capture"
	"example.com/unspool/unwind"
)

// A MachineStack is the machine frames of one sample, innermost first.
type MachineStack struct {
	Sample *capture.Sample
	Frames []unwind.Frame
	Sites  []*Site // one for each frame
	End    unwind.End
}

// IsTrampoline reports whether frame i is what a signal handler returns to.
func (st *MachineStack) IsTrampoline(i int) bool {
	if i+1 < len(st.Frames) {
		return st.Frames[i+1].Method == unwind.Signal
	}
	// The stack ends here, so no caller can tell. But a trampoline is the only
	// return address that is exact, and no thread starts at one.
	switch f := st.Frames[i]; f.Method {
	case unwind.CFI, unwind.SFrame, unwind.Instructions, unwind.FramePointer:
		return f.Exact && st.End.Reason != unwind.Complete
	default:
		return false
	}
}

// appendFrames appends a Frame for each source-level call of the stack.
func (st *MachineStack) appendFrames(dst []Frame) []Frame {
	dst = slices.Grow(dst, len(st.Frames))
	for i, f := range st.Frames {
		places := st.Sites[i].places
		for k := range places {
			dst = append(dst, Frame{PC: f.PC, SP: f.SP, Method: f.Method, Kind: Inlined, Place: &places[k]})
		}
		outermost := &dst[len(dst)-1]
		outermost.Kind = Call
		if st.IsTrampoline(i) {
			outermost.Kind = SignalTrampoline
		}
	}
	return dst
}
