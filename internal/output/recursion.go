package output

import (
	"math/bits"
	"math/rand/v2"
	"slices"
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

// find returns the runs of machine frames that are worth folding, in order. It takes linear time.
func (rf *recursionFinder) find(pcs []uint64) []recursion {
	rf.found = rf.found[:0]
	if len(pcs) <= minCycleFold {
		return nil
	}
	rf.index(pcs)
	for i := 0; i < len(pcs); {
		end := i
		for end < len(pcs) && rf.earlier[end] != end {
			end++
		}
		rf.foldRun(pcs, i, end)
		i = end + 1
	}
	return rf.found
}

// index fills earlier. A map would cost more than unwinding the frames did.
func (rf *recursionFinder) index(pcs []uint64) {
	order := bits.Len(uint(len(pcs))) + 1
	rf.table = slices.Grow(rf.table[:0], 1<<order)[:1<<order]
	clear(rf.table)
	rf.earlier = rf.earlier[:0]
	multiplier := rand.Uint64() | 1 // so that no input can choose to collide
	for i, pc := range pcs {
		slot := int(pc * multiplier >> (64 - order))
		for rf.table[slot] != 0 && pcs[rf.table[slot]-1] != pc {
			slot = (slot + 1) & (len(rf.table) - 1)
		}
		if rf.table[slot] == 0 {
			rf.table[slot] = i + 1
		}
		rf.earlier = append(rf.earlier, rf.table[slot]-1)
	}
}

// foldRun looks at a run of frames whose addresses have all been seen.
func (rf *recursionFinder) foldRun(pcs []uint64, start, end int) {
	if end-start < minCycleFold {
		return
	}
	period := start - rf.earlier[start]
	same := 0
	for start+same < end && pcs[start+same] == pcs[start+same-period] {
		same++
	}
	same -= same % period // Only whole cycles are folded.
	if same >= minCycleFold && same >= 2*period {
		rf.found = append(rf.found, recursion{start: start, end: start + same, period: period})
		start += same
	}
	if end-start >= minIrregularFold {
		rf.found = append(rf.found, recursion{start: start + irregularContext, end: end - irregularContext})
	}
}
