package addr2line

import "example.com/unspool/internal/base/hugepage"

// An arena holds the text of answers in blocks that are used over and over. How
// much a worker will write is not known, and one buffer would be copied as it grew.
type arena struct {
	blocks [][]byte
	used   int    // how many of the blocks have been started
	free   []byte // empty, with the capacity that is left in the last of those
}

const (
	firstBlock = 16 << 10
	maxBlock   = 4 << 20
	// minRoom is more than most answers take.
	minRoom = 4 << 10
)

// reset forgets the answers.
func (a *arena) reset() { a.used, a.free = 0, nil }

// room returns an empty slice to which an answer can be appended.
func (a *arena) room() []byte {
	if cap(a.free) >= minRoom {
		return a.free
	}
	if a.used == len(a.blocks) {
		size := firstBlock
		if a.used > 0 {
			size = min(4*len(a.blocks[a.used-1]), maxBlock)
		}
		block := make([]byte, size)
		hugepage.Advise(block)
		a.blocks = append(a.blocks, block)
	}
	a.free = a.blocks[a.used][:0]
	a.used++
	return a.free
}

// keep returns answer, which was appended to what room gave, and takes up its room.
// An answer that did not fit has been moved to the heap, and takes none.
func (a *arena) keep(answer []byte) []byte {
	if len(answer) <= cap(a.free) {
		a.free = a.free[len(answer):len(answer)]
	}
	return answer
}
