package unwind

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"example.com/unspool/internal/base/prefetch"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A sprinter is the hot loop. It tracks only PC, SP and FP, applies only cached
// short rules, and reads only the copy of the stack. It decides nothing: at
// anything else it stops, short of the frame in question, for the walker.
type sprinter struct {
	// The next frame, which has not been appended yet, and the step that found it.
	pc, sp, fp uint64
	exact      bool
	last       shortRule

	missed bool // it stopped because the frame's rule is not cached

	window
	before   window // stacks often go back and forth between two modules
	slots    *slot
	slotMask uint64
	mask     uint64 // the bits of a return address

	stack     *byte
	stackAddr uint64
	stackLast int64 // the offset of the last word; negative if there is none

	arch  machine.Arch
	space space
	cache *cache
}

// A window is the addresses whose keys follow from one mapping.
type window struct {
	first, size uint64
	key         cacheKey // of address 0, as a return address
}

// unknownFP stands for a frame pointer that is not known. Being odd, it stops
// the sprinter at any rule that uses it.
const unknownFP = 0xf9d3_6c1b_5a47_e82f

// prefetchBytes is about as much as the processor can have under way at once.
const prefetchBytes = 2048

func (s *sprinter) start(u *Unwinder, t *Thread) {
	s.arch, s.mask, s.space, s.cache = t.Regs.Arch(), t.addressMask(), spaceOf(t.Space), &u.cache
	s.stack, s.stackAddr, s.stackLast = unsafe.SliceData(t.Stack.Data), t.Stack.Addr, int64(len(t.Stack.Data))-8
	// Where each return address lies is known only once the one before has been
	// read, so misses in the processor's cache would come one after another.
	if offset := t.Regs.SP() - t.Stack.Addr; offset < uint64(len(t.Stack.Data)) {
		prefetch.Bytes(t.Stack.Data[offset:min(offset+prefetchBytes, uint64(len(t.Stack.Data)))])
	}
	s.load(&t.Regs, t.Regs.SP(), Registers, true, false)
}

// resume goes on from the frame that w has just found.
func (s *sprinter) resume(w *walker) {
	s.load(&w.regs, w.floor, w.frame.Method, w.frame.Exact, w.guessed)
}

func (s *sprinter) load(regs *machine.Regs, floor uint64, m Method, exact, guessed bool) {
	s.pc, s.sp, s.fp, s.exact, s.last = regs.PC(), floor, unknownFP, exact, stepBy(m, regs.SP() != 0, guessed)
	if fp, known := regs.Get(rule.ABIOf(s.arch).FP); known {
		s.fp = fp
	}
}

// frame returns the next frame.
func (s *sprinter) frame() Frame {
	f := Frame{PC: s.pc, SP: s.sp, Method: s.last.method(), Exact: s.exact}
	if s.last.rulesOut(usesSP) {
		f.SP = 0
	}
	return f
}

// run appends up to room frames, and reports whether the last was the outermost.
func (s *sprinter) run(dst []Frame, room int) (_ []Frame, complete bool) {
	t, exact := s.cache.tables[0].Load(), s.cache.tables[1].Load()
	s.missed = false
	if t == nil || exact == nil || s.stackLast < 0 || s.sp-s.stackAddr > uint64(s.stackLast) {
		return dst, false
	}
	s.slots, s.slotMask = unsafe.SliceData(t.slots), uint64(len(t.slots)-1)
	for room > 0 {
		if s.pc-s.first >= s.size {
			if s.window, s.before = s.before, s.window; s.pc-s.first >= s.size && !s.open() {
				break
			}
		}
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, min(room, max(len(dst), 16)))
		}
		from, key := t, s.key+s.pc<<keyShift
		if s.exact {
			from, key = exact, key+1
		}
		i, found := from.probe(key)
		if s.missed = !found; s.missed {
			break
		}
		out := dst[len(dst):][:min(room, cap(dst)-len(dst))]
		n, stop := s.dash(out, shortRule(from.slots[i].short.Load()))
		if n > 0 {
			out[0].Exact, s.exact = s.exact, false
			dst, room = dst[:len(dst)+n], room-n
		}
		if stop&outermost != 0 && !s.last.rulesOut(stop&unvetted) && room > 0 {
			return append(dst, s.frame()), true
		} else if stop != 0 && len(dst) < cap(dst) {
			break
		}
	}
	return dst, false
}

// open finds the window of s.pc. A mapping's first byte is left out: as a
// return address it belongs to the mapping before.
func (s *sprinter) open() bool {
	var r region
	if !r.find(s.space, s.pc) || r.mapping.Stepper != nil || !r.holds(s.pc) || s.pc == r.start {
		return false
	}
	s.window = window{r.start + 1, r.end - r.start - 1, keyOf(r.origin, s.arch, false)}
	return true
}

// dash fills out with frames, starting with the given rule, for as long as they
// lie in the window and are cached. If it stops sooner it returns the rule that
// it stopped at.
//
// Each frame waits on two loads, of its rule and of its return address, and all
// else is kept out of their way: few enough variables to stay in registers, no
// calls, and no bounds checks but those written here. The stack is addressed by
// offset, and 0 <= sp <= fpAt <= at <= stackLast holds at both loads.
func (s *sprinter) dash(out []Frame, rule shortRule) (n int, stop shortRule) {
	pc, sp, last := s.pc, s.sp-s.stackAddr, s.last
	for !last.rulesOut(rule) {
		at := sp + rule.returnAt()
		if rule&usesFP != 0 {
			if at = s.fp - s.stackAddr + rule.returnAt(); s.fp%8 != 0 {
				break
			}
		}
		fpAt := at + rule.fpAt()
		if at > uint64(s.stackLast) || int64(fpAt) < int64(sp) || uint(n) >= uint(len(out)) {
			break
		}
		out[n] = Frame{PC: pc, SP: sp + s.stackAddr, Method: last.method()}
		if last.rulesOut(usesSP) {
			out[n].SP = 0
		}
		n++

		pc, sp, last = s.word(at)&s.mask, at+rule.cfaAt(), rule
		s.fp ^= (s.fp ^ s.word(fpAt)) & rule.fpMask() // a branch here would be mispredicted
		if rule&losesFP != 0 {
			s.fp = unknownFP
		}
		if pc-s.first >= s.size {
			rule = 0
			break
		}
		key := s.key + pc<<keyShift
		i := home(key, s.slotMask)
		slot := s.slot(i)
		for slot.key.Load() != key {
			if slot.key.Load() == 0 {
				s.pc, s.sp, s.last = pc, sp+s.stackAddr, last
				return n, 0
			}
			i = (i + 1) & s.slotMask
			slot = s.slot(i)
		}
		rule = shortRule(slot.short.Load())
	}
	s.pc, s.sp, s.last = pc, sp+s.stackAddr, last
	return n, rule
}

func (s *sprinter) slot(i uint64) *slot {
	return (*slot)(unsafe.Add(unsafe.Pointer(s.slots), uintptr(i)*unsafe.Sizeof(slot{})))
}

func (s *sprinter) word(offset uint64) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(s.stack), offset))[:])
}
