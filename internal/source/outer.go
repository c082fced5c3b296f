package source

import (
	"slices"

	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

const (
	// maxOuterFrames is how many frames are kept of the far end of a deep stack.
	maxOuterFrames = 256
	// maxWalkedFrames is enough for Go's largest stack, 1 GB, of the smallest frames.
	maxWalkedFrames = 1 << 26
)

// OuterFrames is the far end of a stack that has passed the limit on frames.
type OuterFrames struct {
	Skipped int // the number of frames between the limit and Frames
	Frames  []unwind.Frame
	End     unwind.End
}

// WalkOuter walks on past the first known frames of t, in constant memory, by the
// methods of opts. It returns nil if the capture does not hold the stack's far end.
func WalkOuter(t unwind.Thread, known int, opts unwind.Options) *OuterFrames {
	opts.MaxFrames = maxWalkedFrames
	if t.Memory != nil {
		t.Memory = &readAhead{from: t.Memory}
	}
	var cursor unwind.Cursor
	cursor.Reset(unwind.New(&opts), &t)
	var ring [maxOuterFrames]unwind.Frame
	count := -known
	for ; cursor.Next(); count++ {
		if count >= 0 {
			ring[count%len(ring)] = cursor.Frame()
		}
	}
	end := cursor.End()
	ranOut := end.Reason == unwind.Truncated || end.Reason == unwind.Unreadable || end.Reason == unwind.FrameLimit
	if count <= 0 || ranOut {
		return nil
	}
	oldest := count % len(ring)
	frames := slices.Concat(ring[oldest:min(count, len(ring))], ring[:oldest])
	return &OuterFrames{Skipped: count - len(frames), Frames: frames, End: end}
}

// A readAhead reads a stack in large pieces, as each read may be a system call.
type readAhead struct {
	from   machine.Memory
	window machine.Bytes
	buffer [16 * PageSize]byte
}

func (r *readAhead) ReadMemory(p []byte, addr uint64) (int, error) {
	if n, err := r.window.ReadMemory(p, addr); err == nil {
		return n, nil
	}
	// A frame's slots are read in any order, so the window starts before this one.
	start := addr &^ (PageSize - 1)
	n, _ := r.from.ReadMemory(r.buffer[:], start)
	r.window = machine.Bytes{Addr: start, Data: r.buffer[:n]}
	if n, err := r.window.ReadMemory(p, addr); err == nil {
		return n, nil
	}
	return r.from.ReadMemory(p, addr)
}
