package output

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"example.com/unspool/unwind"
)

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
	table   []int // a hash table of the first frame at each PC, plus 1
	earlier []int // for each frame, the first at its PC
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

// index fills earlier. A map would cost more than unwinding the frames did.
func (rf *recursionFinder) index(frames []unwind.Frame) {
	order := bits.Len(uint(len(frames))) + 1
	rf.table = slices.Grow(rf.table[:0], 1<<order)[:1<<order]
	clear(rf.table)
	rf.earlier = rf.earlier[:0]
	multiplier := rand.Uint64() | 1 // so that no input can choose to collide
	for i, f := range frames {
		slot := int(f.PC * multiplier >> (64 - order))
		for rf.table[slot] != 0 && frames[rf.table[slot]-1].PC != f.PC {
			slot = (slot + 1) & (len(rf.table) - 1)
		}
		if rf.table[slot] == 0 {
			rf.table[slot] = i + 1
		}
		rf.earlier = append(rf.earlier, rf.table[slot]-1)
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
