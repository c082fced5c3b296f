package goroutines

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/unspool/cause"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/machine"
)

// maxGoroutines bounds the list, which also has the goroutines that have ended.
const maxGoroutines = 1 << 24

var errNoList = errors.New("the runtime's list of them is missing from the capture, is damaged, or has not been made yet")

// A goroutine is what is kept of a g.
type goroutine struct {
	cause.Goroutine
	addr             uint64
	stackLo, stackHi uint64
	hasThread        bool // g.m is set
	isLocked         bool // only one thread may run it, as in a call from C

	// These are the registers with which it left its stack. sp is 0 if they are stale.
	pc, sp, link, framePointer uint64
	atEntry                    bool // it has not begun, so pc is no return address

	// These are copies from a live process.
	stack  []byte
	ranges []machine.Bytes
}

// holds reports whether sp lies in the goroutine's stack.
func (g *goroutine) holds(sp uint64) bool { return g.stackLo < sp && sp <= g.stackHi }

// goroutines returns those that have not ended, by ID, and what kept any from being read.
func (h *heap) goroutines() (all []goroutine, problems []error) {
	array, length, ok := h.findList()
	if !ok {
		return nil, []error{errNoList}
	}
	if length > maxGoroutines {
		problems = append(problems, fmt.Errorf("only the first %d of %d are read, which is the limit", maxGoroutines, length))
		length = maxGoroutines
	}
	addrs := h.readPointers(array, length)
	if missing := length - uint64(len(addrs)); missing > 0 {
		problems = append(problems, fmt.Errorf("%d of the %d entries of the runtime's list, at %#x, are not in the capture", missing, length, array))
	}
	// A live process may have been stopped with room made for an entry, and nothing in it.
	if last := len(addrs) - 1; last > 0 && addrs[last] == 0 {
		addrs = addrs[:last]
	}

	// In order of address, each block of g's is read once.
	slices.Sort(addrs)
	entries := len(addrs)
	addrs = slices.Compact(addrs)
	r := gReader{heap: h, cache: spanCache{mem: h.mem}, reasons: h.findWaitReasons(), damaged: entries - len(addrs)}
	const usualMost = 1 << 20
	all = make([]goroutine, 0, min(len(addrs), usualMost))
	for _, addr := range addrs {
		all = r.append(all, addr)
	}
	if r.isForeign {
		problems = append(problems, fmt.Errorf("their creators are left out, as the runtime is damaged or not laid out like that of %s", h.release))
		for i := range all {
			all[i].CreatorPC, all[i].Parent = 0, 0
		}
	}
	slices.SortFunc(all, func(a, b goroutine) int { return cmp.Compare(a.ID, b.ID) })
	return all, append(problems, r.problems()...)
}

// findList finds allgs among the variables of the function that appends to it. That
// also keeps the list's length in allglen, a moment later, which tells the slice from
// any three words that look like one.
func (h *heap) findList() (array, length uint64, ok bool) {
	const (
		headerSize = 3 * wordSize
		lowestHeap = 1 << 16
		largestCap = 1 << 32
	)
	variables := h.variablesOf("runtime.allgadd")
	for _, header := range variables {
		array, length = h.word(header), h.word(header+wordSize)
		capacity := h.word(header + 2*wordSize)
		isArray := array >= lowestHeap && array%wordSize == 0
		if !isArray || length == 0 || length > capacity || capacity > largestCap {
			continue
		}
		isAllglen := func(addr uint64) bool {
			value := h.word(addr)
			return addr-header >= headerSize && value != 0 && (value == length || value == length-1)
		}
		if slices.ContainsFunc(variables, isAllglen) {
			return array, length, true
		}
	}
	return 0, 0, false
}

// readPointers returns as much of the start of an array as can be read.
func (h *heap) readPointers(array, length uint64) (pointers []uint64) {
	const piece = 4096
	buffer := make([]byte, min(length, piece)*wordSize)
	for done := uint64(0); done < length; done += piece {
		n, err := h.mem.ReadMemory(buffer[:min(length-done, piece)*wordSize], array+done*wordSize)
		for i := range n / wordSize {
			pointers = append(pointers, le.Uint64(buffer[i*wordSize:]))
		}
		if err != nil {
			break
		}
	}
	return pointers
}

// A gReader decodes g's, and counts those that it cannot.
type gReader struct {
	*heap
	cache   spanCache
	reasons *waitReasons

	missing, damaged, withoutStack int
	isForeign                      bool // the later fields of a g are not where the layout says
}

// append appends the g at addr, if it is whole and has not ended.
func (r *gReader) append(all []goroutine, addr uint64) []goroutine {
	fields := &r.g
	data := r.cache.at(addr, fields.size())
	if data == nil {
		r.missing++
		return all
	}
	word := func(offset uint64) uint64 { return le.Uint64(data[offset:]) }
	state := le.Uint32(data[fields.status:]) &^ stateScanBit
	if r.isDead(state) {
		return all
	}
	pointsAtItself := word(fields.schedG) == addr
	if !pointsAtItself || state >= uint32(len(r.states)) || r.states[state] == "" {
		r.damaged++
		return all
	}
	g := goroutine{
		Goroutine: cause.Goroutine{
			ID:        word(fields.goid),
			State:     r.states[state],
			Parent:    word(fields.parentGoid),
			CreatorPC: word(fields.gopc),
		},
		addr:      addr,
		stackLo:   word(fields.stackLo),
		stackHi:   word(fields.stackHi),
		hasThread: word(fields.m) != 0,
		isLocked:  word(fields.lockedM) != 0,
	}
	if g.ID == 1 {
		// The last field that is read proves the offsets, which a patched runtime may have moved.
		name, _ := r.functionAt(word(fields.startPC))
		r.isForeign = r.isForeign || name != "runtime.main"
		g.CreatorPC = 0 // no go statement made it
	}
	// A goroutine that waits for what nothing else can reach is "leaked".
	if state == stateWaiting || g.State == "leaked" {
		g.WaitReason = r.reasons.name(data[fields.waitReason])
	}
	switch {
	case word(fields.syscallSP) != 0:
		g.pc, g.sp = word(fields.syscallPC), word(fields.syscallSP)
	case state != stateRunning || r.isAboutToRun(word(fields.schedPC), word(fields.syscallPC)):
		g.pc, g.sp = word(fields.schedPC), word(fields.schedSP)
		g.link, g.framePointer = word(fields.schedLR), word(fields.schedBP)
		g.atEntry = g.pc == word(fields.startPC)
	}
	if !g.holds(g.sp) {
		// One that is changing hands has a thread, and may have no saved registers.
		if !g.hasThread {
			r.withoutStack++
		}
		g.sp = 0
	}
	return append(all, g)
}

// isAboutToRun reports whether the saved registers of a running goroutine hold, if it
// has any. The scheduler marks a goroutine as running before it loads them, and then
// clears the stack pointer. But a system call and a call of C leave theirs behind.
func (r *gReader) isAboutToRun(savedPC, syscallPC uint64) bool {
	name, _ := r.functionAt(savedPC)
	return savedPC != syscallPC && name != "runtime.systemstack_switch"
}

func (r *gReader) problems() (problems []error) {
	if r.missing > 0 {
		problems = append(problems, fmt.Errorf("left out %s that the capture does not hold", plural.Count(r.missing, "record")))
	}
	if r.damaged > 0 {
		problems = append(problems, fmt.Errorf("left out %s", plural.Count(r.damaged, "damaged or repeated record")))
	}
	if r.withoutStack > 0 {
		problems = append(problems, fmt.Errorf("no frames for %s with a saved stack pointer outside the stack", plural.Count(r.withoutStack, "goroutine")))
	}
	return problems
}

// waitReasons is the program's own waitReasonStrings. Each release numbers the reasons
// anew, and a patch release may.
type waitReasons struct {
	heap  *heap
	array uint64 // 0 if it was not found
	names map[uint8]string
}

const (
	stringSize    = 2 * wordSize
	maxWaitReason = 100 // bytes
)

func (h *heap) findWaitReasons() *waitReasons {
	w := &waitReasons{heap: h, names: map[uint8]string{0: ""}}
	// The second is inlined into the first, unless the program was built for debugging.
	for _, addr := range h.variablesOf("runtime.goroutineheader", "runtime.waitReason.String") {
		if name, _ := h.stringAt(addr+stringSize, maxWaitReason); name == firstWaitReason {
			w.array = addr
		}
	}
	return w
}

// name returns the words for a reason, or "" if there are none.
func (w *waitReasons) name(reason uint8) string {
	name, known := w.names[reason]
	if known || w.array == 0 {
		return name
	}
	name, _ = w.heap.stringAt(w.array+uint64(reason)*stringSize, maxWaitReason)
	// The array's length is not known, and a damaged reason may lie past its end.
	if strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || c > '~' }) {
		name = ""
	}
	w.names[reason] = name
	return name
}
