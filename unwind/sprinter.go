package unwind

import (
	"encoding/binary"
	"slices"

	"example.com/unspool/internal/frame"
	"example.com/unspool/machine"
)

// A sprinter is the hot loop. It tracks only PC, SP and FP, applies only cached
// short rules, and reads only the copy of the stack. It decides nothing: at
// anything else it stops, short of the frame in question, for the walker.
type sprinter struct {
	// The next frame, which has not been appended yet.
	pc, sp, fp uint64
	method     Method
	exact      bool
	ruledOut   shortRule // usesSP and usesFP if those are unknown; unvetted if pc is a guess

	arch  machine.Arch
	mask  uint64
	stack machine.Bytes
	space space
	cache *cache
}

// A window is the addresses whose keys follow from one mapping.
type window struct {
	first, size uint64
	key         cacheKey // of address 0, as a return address
}

func (s *sprinter) start(u *Unwinder, t *Thread) {
	s.arch, s.mask, s.stack, s.space, s.cache = t.Regs.Arch(), t.addressMask(), t.Stack, spaceOf(t.Space), &u.cache
	s.method, s.exact = Registers, true
	s.load(&t.Regs, t.Regs.SP())
}

// resume goes on from the frame that w has just found.
func (s *sprinter) resume(w *walker) {
	s.method, s.exact = w.frame.Method, w.frame.Exact
	s.load(&w.regs, w.floor)
	if w.guessed {
		s.ruledOut |= unvetted
	}
}

func (s *sprinter) load(regs *machine.Regs, floor uint64) {
	abi := frame.ABIOf(s.arch)
	fp, known := regs.Get(abi.FP)
	s.pc, s.sp, s.fp, s.ruledOut = regs.PC(), floor, fp, notShort|outermost
	if !known {
		s.ruledOut |= usesFP
	}
	if regs.SP() == 0 {
		s.ruledOut |= usesSP
	}
}

// frame returns the next frame.
func (s *sprinter) frame() Frame {
	f := Frame{PC: s.pc, SP: s.sp, Method: s.method, Exact: s.exact}
	if s.ruledOut&usesSP != 0 {
		f.SP = 0
	}
	return f
}

// run appends up to room frames, and reports whether the last was the outermost.
func (s *sprinter) run(dst []Frame, room int) (_ []Frame, complete bool) {
	t := s.cache.table.Load()
	if t == nil || len(s.stack.Data) < 8 {
		return dst, false
	}
	// Stacks often go back and forth between two modules.
	var here, before window
	for room > 0 {
		if s.pc-here.first >= here.size {
			if here, before = before, here; s.pc-here.first >= here.size && !s.open(&here) {
				break
			}
		}
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, min(room, max(len(dst), 16)))
		}
		out := dst[len(dst):][:min(room, cap(dst)-len(dst))]
		n, stop := s.dash(out, t, &here)
		dst, room = dst[:len(dst)+n], room-n
		if stop == 0 {
			continue
		}
		if stop&outermost != 0 && stop&s.ruledOut&unvetted == 0 {
			return append(dst, s.frame()), true
		}
		break
	}
	return dst, false
}

// open finds the window of s.pc. A mapping's first byte is left out: as a
// return address it belongs to the mapping before.
func (s *sprinter) open(w *window) bool {
	var r region
	if !r.find(s.space, s.pc) || r.mapping.Stepper != nil || !r.holds(s.pc) || s.pc == r.start {
		return false
	}
	*w = window{r.start + 1, r.end - r.start - 1, keyOf(r.origin, s.arch, false)}
	return true
}

// dash fills out with frames for as long as they lie in w. If it stops for
// another reason than those two, it returns the rule at fault, or notShort.
func (s *sprinter) dash(out []Frame, t *table, w *window) (n int, stop shortRule) {
	pc, sp, fp, ruledOut := s.pc, s.sp, s.fp, s.ruledOut
	key := w.key + pc<<keyShift
	if s.exact {
		key++
	}
	last := uint64(len(s.stack.Data) - 8)
	for {
		i, found := t.probe(key)
		if !found {
			stop = notShort
			break
		}
		rule := shortRule(t.slots[i].short.Load())
		if rule&ruledOut != 0 {
			stop = rule
			break
		}
		slot := sp + rule.returnAt()
		if rule&usesFP != 0 {
			slot = fp + rule.returnAt()
		}
		fpSlot := slot + rule.fpAt()
		returnOffset, fpOffset := slot-s.stack.Addr, fpSlot-s.stack.Addr
		if returnOffset > last || fpOffset > last || slot < sp || fpSlot < sp || slot&7 != 0 {
			stop = notShort
			break
		}
		f := &out[n]
		f.PC, f.SP, f.Method, f.Exact = pc, sp, s.method, s.exact
		if ruledOut&usesSP != 0 {
			f.SP = 0
		}
		n++

		pc = binary.LittleEndian.Uint64(s.stack.Data[returnOffset:]) & s.mask
		sp = slot + rule.cfaAt()
		if rule&savesFP != 0 {
			fp = binary.LittleEndian.Uint64(s.stack.Data[fpOffset:])
			ruledOut &^= usesFP
		} else if rule&losesFP != 0 {
			ruledOut |= usesFP
		}
		ruledOut = ruledOut&^(usesSP|unvetted) | rule>>ruledOutShift&(usesSP|unvetted)
		s.method, s.exact = rule.method(), false
		if n == len(out) || pc-w.first >= w.size {
			break
		}
		key = w.key + pc<<keyShift
	}
	s.pc, s.sp, s.fp, s.ruledOut = pc, sp, fp, ruledOut
	return n, stop
}
