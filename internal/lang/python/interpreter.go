package python

import (
	"errors"
	"fmt"

	"example.com/unspool/machine"
)

// Limits on one reading of a process.
const (
	// maxLinks bounds the interpreter states, thread states, cframes and frames together.
	maxLinks = 1 << 20
	// maxReadBytes bounds all that is copied.
	maxReadBytes = 256 << 20
)

var (
	errCycle    = errors.New("a list leads back into itself")
	errTooLong  = fmt.Errorf("there are more than the limit of %d frames and threads", maxLinks)
	errTooLarge = fmt.Errorf("there is more to read than the limit of %d MiB", maxReadBytes>>20)
)

// An interpreter is one copy of CPython in a process.
type interpreter struct {
	layout
	minor   int
	runtime uint64 // the address of _PyRuntime

	codeCache
	stateByTID map[int]uint64 // where each thread's state was last found

	// These belong to one reading, during which the memory stands still.
	mem       machine.Memory
	reading   uint64 // its number
	linksLeft int
	bytesLeft uint64
	page      machine.Bytes // the one that held the latest frame

	// These are reused.
	visited map[uint64]bool // the links of the list that is being walked
	states  []uint64
	calls   []loopCall
	frames  []frame
	buf     []byte
}

func newInterpreter(l layout, minor int, runtime uint64) *interpreter {
	return &interpreter{layout: l, minor: minor, runtime: runtime, stateByTID: map[int]uint64{}}
}

// begin starts a reading.
func (in *interpreter) begin(mem machine.Memory) {
	in.mem = mem
	in.reading++
	in.linksLeft = maxLinks
	in.bytesLeft = maxReadBytes
	in.page.Data = in.page.Data[:0]
}

// A missingError says that memory is not in the capture, or not mapped.
type missingError uint64

func (e missingError) Error() string {
	return fmt.Sprintf("the memory at %#x cannot be read", uint64(e))
}

// read returns the bytes at addr, which are valid until the next call.
func (in *interpreter) read(addr, size uint64) ([]byte, error) {
	if size > in.bytesLeft {
		return nil, errTooLarge
	}
	in.bytesLeft -= size
	if uint64(cap(in.buf)) < size {
		in.buf = make([]byte, size)
	}
	if _, err := in.mem.ReadMemory(in.buf[:size], addr); err != nil {
		return nil, missingError(addr)
	}
	return in.buf[:size], nil
}

func (in *interpreter) wordAt(addr uint64) (uint64, error) {
	b, err := in.read(addr, 8)
	if err != nil {
		return 0, err
	}
	return word(b, 0), nil
}

// readNearby is read for things that lie side by side, as a thread's frames do. Each read
// of a live process is a system call, so it takes the whole page.
func (in *interpreter) readNearby(addr, size uint64) ([]byte, error) {
	const pageSize = 4096
	start, offset := addr&^(pageSize-1), addr%pageSize
	if offset+size > pageSize {
		return in.read(addr, size)
	}
	if in.page.Addr != start || len(in.page.Data) == 0 {
		if in.page.Data == nil {
			in.page.Data = make([]byte, pageSize)
		}
		n, _ := in.mem.ReadMemory(in.page.Data[:pageSize], start) // a short page is met below
		in.page = machine.Bytes{Addr: start, Data: in.page.Data[:n]}
	}
	if offset+size > uint64(len(in.page.Data)) {
		return in.read(addr, size)
	}
	return in.page.Data[offset : offset+size], nil
}

// startList begins a walk along a list, whose links are then given to visit.
func (in *interpreter) startList() {
	// Clearing takes as long as the map has ever been large.
	const largestCleared = 1 << 10
	if in.visited == nil || len(in.visited) > largestCleared {
		in.visited = map[uint64]bool{}
	}
	clear(in.visited)
}

func (in *interpreter) visit(link uint64) error {
	if in.visited[link] {
		return errCycle
	}
	if in.linksLeft == 0 {
		return errTooLong
	}
	in.linksLeft--
	in.visited[link] = true
	return nil
}

// allStates returns the address of each thread state, of every subinterpreter. With an
// error come those that were reached. They are valid until the next call.
func (in *interpreter) allStates() ([]uint64, error) {
	in.states = in.states[:0]
	in.startList()
	sub, err := in.wordAt(in.runtime + in.interpretersHead)
	for err == nil && sub != 0 {
		if err := in.visit(sub); err != nil {
			return in.states, err
		}
		if err := in.addStates(sub); err != nil {
			return in.states, err
		}
		sub, err = in.wordAt(sub + in.interpreterNext)
	}
	return in.states, err
}

func (in *interpreter) addStates(sub uint64) error {
	state, err := in.wordAt(sub + in.threadsHead)
	for err == nil && state != 0 {
		if err := in.visit(state); err != nil {
			return err
		}
		in.states = append(in.states, state)
		state, err = in.wordAt(state + in.threadNext)
	}
	return err
}

// statesOf returns the thread states that are running on t's stack, which are valid until
// the next call. Other threads may be changing theirs, so what cannot be read is passed over.
func (in *interpreter) statesOf(t Thread) []uint64 {
	if state, ok := in.stateByTID[t.TID]; ok && t.holds(in.innermostAnchor(state)) && !in.hasSubinterpreters() {
		in.states = append(in.states[:0], state)
		return in.states
	}
	const maxRemembered = 1 << 16 // as threads come and go
	if len(in.stateByTID) > maxRemembered {
		clear(in.stateByTID)
	}
	all, _ := in.allStates()
	own := all[:0]
	for _, state := range all {
		if t.holds(in.innermostAnchor(state)) {
			own = append(own, state)
			in.stateByTID[t.TID] = state
		}
	}
	return own
}

func (in *interpreter) hasSubinterpreters() bool {
	// A failure leaves zero, and then the state that is known is the best there is.
	first, _ := in.wordAt(in.runtime + in.interpretersHead)
	second, _ := in.wordAt(first + in.interpreterNext)
	return second != 0
}
