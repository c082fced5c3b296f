package report

import "example.com/unspool/unwind"

const (
	// An exact cycle is folded if that hides this many frames. Nothing is
	// lost, as the cycle is shown once and its repeats are counted.
	minCycleFold = 20
	// Irregular recursion, as in a parser or a tree walk, is folded only if
	// it is this deep, because the order of its calls is lost.
	minIrregularFold = 200
	// irregularContext is how many of its frames are still shown at each end.
	irregularContext = 10
)

// A recursion is a run of frames, [start, end), at addresses that all stand
// earlier in the stack.
type recursion struct {
	start, end int
	period     int // the frames before start that it repeats, or 0 if irregular
}

// A recursionFinder keeps its memory from one stack to the next.
type recursionFinder struct {
	first   map[uint64]int // the first frame at each PC
	earlier []int          // for each frame, first[its PC]
	found   []recursion
}

// find returns the runs worth folding, in order. It takes linear time.
func (rf *recursionFinder) find(frames []unwind.Frame) []recursion {
	rf.found = rf.found[:0]
	if len(frames) <= minCycleFold {
		return nil
	}
	rf.index(frames)
	for i := 0; i < len(frames); {
		end := i
		for end < len(frames) && rf.earlier[end] != end {
			end++
		}
		rf.foldRun(frames, i, end)
		i = end + 1
	}
	return rf.found
}

func (rf *recursionFinder) index(frames []unwind.Frame) {
	// Clearing a map costs its greatest size ever.
	const maxReused = 1024
	if rf.first == nil || len(rf.first) > maxReused {
		rf.first = map[uint64]int{}
	}
	clear(rf.first)
	rf.earlier = rf.earlier[:0]
	for i, f := range frames {
		first, seen := rf.first[f.PC]
		if !seen {
			first, rf.first[f.PC] = i, i
		}
		rf.earlier = append(rf.earlier, first)
	}
}

// foldRun looks at a run of frames whose addresses have all been seen.
func (rf *recursionFinder) foldRun(frames []unwind.Frame, start, end int) {
	if end-start < minCycleFold {
		return
	}
	period := start - rf.earlier[start]
	same := 0
	for start+same < end && frames[start+same].PC == frames[start+same-period].PC {
		same++
	}
	if same -= same % period; same >= minCycleFold && same >= 2*period {
		rf.found = append(rf.found, recursion{start, start + same, period})
		start += same
	}
	if end-start >= minIrregularFold {
		rf.found = append(rf.found, recursion{start + irregularContext, end - irregularContext, 0})
	}
}
