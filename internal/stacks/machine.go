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
	count := 0
	for _, site := range st.Sites {
		count += len(site.places)
	}
	next := len(dst)
	dst = slices.Grow(dst, count)[:next+count]
	for i := range st.Frames {
		f := &st.Frames[i]
		places := st.Sites[i].places
		for k := range places {
			// A Frame that is built and then copied would cost twice as much.
			out := &dst[next]
			out.PC = f.PC
			out.SP = f.SP
			out.Method = f.Method
			out.Kind = Inlined
			out.Place = &places[k]
			next++
		}
		dst[next-1].Kind = Call
		if st.IsTrampoline(i) {
			dst[next-1].Kind = SignalTrampoline
		}
	}
	return dst
}
