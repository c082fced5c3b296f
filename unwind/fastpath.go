package unwind

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"example.com/unspool/internal/base/prefetch"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A fastPath is the hot loop. It tracks only PC, SP and FP, applies only short
// rules that are in the cache, and reads only the copy of the stack.
//
// It never judges a frame. At anything out of the ordinary it stops without
// appending the frame, and leaves it to the fullPath. That is why Append gives
// the same frames as a Cursor, which has no fastPath.
type fastPath struct {
	// These describe the next frame, which has not been appended yet.
	pc       uint64
	sp       uint64 // only a lower bound if lastStep.spUnknown()
	fp       uint64 // may be unknownFP
	exact    bool
	lastStep shortRule // the rule that led to the frame

	// Stacks often go back and forth between two modules, so two windows are kept.
	window     window
	prevWindow window

	// The cache's table of return addresses and the copy of the stack are held as
	// bare pointers, so that the inner loop has no bounds checks but its own.
	entries   *cacheEntry
	indexMask uint64
	stack     *byte
	stackAddr uint64
	lastWord  int64 // the offset of the stack's last word; negative if it has none

	addressMask uint64
	arch        machine.Arch
	space       bridge.Ranges
	cache       *cache
}

// A window is a range of addresses in one mapping. Within it, the cache key of
// an address is a shift and an addition, with no search of the address space.
type window struct {
	first, size uint64
	keyOfZero   cacheKey // the key that address 0 would have as a return address
}

func (w *window) holds(pc uint64) bool { return pc-w.first < w.size }

// returnKey returns the cache key of pc as a return address.
func (w *window) returnKey(pc uint64) cacheKey { return w.keyOfZero + cacheKey(pc)<<keyShift }

// A fastStop is why the fast path stopped.
type fastStop uint8

const (
	needsFullPath    fastStop = iota // the next frame is not one for the fast path
	ruleNotCached                    // the next frame's rule has not been compiled yet
	reachedOutermost                 // the stack is complete
)

// unknownFP stands for a frame pointer that is not known. Being odd, it fails the
// test of alignment, and so stops the fast path at any rule that uses it.
const unknownFP = 0xf9d3_6c1b_5a47_e82f

// How much of a stack is prefetched.
const (
	prefetchBytes      = 2048 // about as much as the processor can have under way at once
	earlyPrefetchBytes = 512  // the part that is asked for ahead of the first rule
)

// start places p at the first frame of t.
func (p *fastPath) start(u *Unwinder, t *Thread) {
	p.arch = t.Regs.Arch()
	p.addressMask = t.addressMask()
	p.space = bridge.RangesOf(t.Space)
	p.cache = &u.cache

	stack := t.Stack.Data
	p.stack = unsafe.SliceData(stack)
	p.stackAddr = t.Stack.Addr
	p.lastWord = int64(len(stack)) - wordSize

	t.prefetchStack(0, earlyPrefetchBytes)
	p.moveTo(&t.Regs, t.Regs.SP(), Registers, t.startsExact(), false)
	p.prefetchFirstRule()
	t.prefetchStack(earlyPrefetchBytes, prefetchBytes)
}

// prefetchFirstRule starts to load the entry of an interrupted address, which is seldom
// in the processor's cache. Later it would have to queue behind the whole stack.
func (p *fastPath) prefetchFirstRule() {
	t := p.cache.tables[interruptedTable].Load()
	if t == nil || !p.exact || !p.openWindow() {
		return
	}
	key := p.window.returnKey(p.pc) + interruptedTable
	prefetch.Value(&t.entries[key.firstIndex(uint64(len(t.entries)-1))])
}

// prefetchStack starts to load the stack between two distances above SP. Where each
// return address lies is known only once the one before has been read, so misses in the
// processor's cache would otherwise come one after another.
func (t *Thread) prefetchStack(from, to uint64) {
	size := uint64(len(t.Stack.Data))
	if sp := t.Regs.SP() - t.Stack.Addr; sp < size && sp+from < size {
		prefetch.Bytes(t.Stack.Data[sp+from : min(sp+to, size)])
	}
}

// moveTo makes regs the next frame, which the given method has found.
func (p *fastPath) moveTo(regs *machine.Regs, minSP uint64, method Method, exact, guessed bool) {
	p.pc = regs.PC()
	p.sp = minSP
	p.exact = exact
	p.lastStep = stepBy(method, regs.SP() != 0, guessed)
	p.fp = unknownFP
	if fp, known := regs.Get(rule.ABIOf(p.arch).FP); known {
		p.fp = fp
	}
}

// frame returns the next frame.
func (p *fastPath) frame() Frame {
	f := Frame{PC: p.pc, SP: p.sp, Method: p.lastStep.method(), Exact: p.exact}
	if p.lastStep.spUnknown() {
		f.SP = 0
	}
	return f
}

// appendFrames appends up to room frames, and says why it stopped.
func (p *fastPath) appendFrames(dst []Frame, room int) ([]Frame, fastStop) {
	returns := p.cache.tables[returnTable].Load()
	interrupted := p.cache.tables[interruptedTable].Load()
	if returns == nil || interrupted == nil || !p.spIsInCopy() {
		return dst, needsFullPath
	}
	p.entries = unsafe.SliceData(returns.entries)
	p.indexMask = uint64(len(returns.entries) - 1)

	// Each pass does what the inner loop has no registers to spare for: it changes
	// windows, grows dst, and looks up a first frame that may be an interrupted one.
	for room > 0 {
		if !p.window.holds(p.pc) {
			p.window, p.prevWindow = p.prevWindow, p.window
			if !p.window.holds(p.pc) && !p.openWindow() {
				break
			}
		}
		if len(dst) == cap(dst) {
			const minGrowth = 16
			dst = slices.Grow(dst, min(room, max(len(dst), minGrowth)))
		}
		table, key := returns, p.window.returnKey(p.pc)
		if p.exact {
			table, key = interrupted, key+interruptedTable
		}
		i, found := table.probe(key)
		if !found {
			return dst, ruleNotCached
		}

		out := dst[len(dst):][:min(room, cap(dst)-len(dst))]
		n, refused := p.appendInWindow(out, table.entries[i].shortRule())
		if n > 0 {
			// Only the first frame can be exact: a short rule finds a return address.
			out[0].Exact = p.exact
			p.exact = false
			dst = dst[:len(dst)+n]
			room -= n
		}

		// The outermost frame needs no step, so it can be appended here, unless its
		// PC is a guess that the full path has yet to check.
		if refused.has(outermost) && room > 0 {
			needsCheck := p.lastStep.wasGuess() && refused.has(callUnchecked)
			if !needsCheck {
				return append(dst, p.frame()), reachedOutermost
			}
		}
		// A refused rule is for the full path, unless dst is full: that may be all that
		// kept it from being applied. With no rule refused, the next pass changes
		// windows or finds that the rule is not cached.
		if refused != noShortRule && len(dst) < cap(dst) {
			break
		}
	}
	return dst, needsFullPath
}

// spIsInCopy reports whether a word can be read at p.sp from the copy of the stack.
func (p *fastPath) spIsInCopy() bool {
	return p.lastWord >= 0 && p.sp-p.stackAddr <= uint64(p.lastWord)
}

// openWindow sets p.window to the one that holds p.pc, and reports whether there
// is one.
func (p *fastPath) openWindow() bool {
	var r region
	if !r.find(p.space, p.pc) || !r.holds(p.pc) {
		return false
	}
	// A Stepper comes before any cached rule, and only the full path asks it.
	if r.mapping.Stepper != nil {
		return false
	}
	// The mapping's first byte is left out: as a return address it belongs to a
	// call at the end of the mapping before.
	if p.pc == r.start {
		return false
	}
	first := r.start + 1
	p.window = window{first: first, size: r.end - first, keyOfZero: keyOf(r.codeID(0), p.arch, false)}
	return true
}

// appendInWindow fills out with frames, starting with the next one, whose rule is
// short. It returns their number, and the rule that it would not apply. That is
// noShortRule if it stopped because a PC lies outside the window or is not cached.
//
// Each frame waits on two loads, of its rule and of its return address, and all
// else is kept out of their way: few enough variables to stay in registers, no
// calls, and no bounds checks but those written here. The stack is addressed by
// offset, and 0 <= sp <= fpSlot <= returnSlot <= lastWord holds at both of its
// loads. The tests below give the outer bounds, and packOffsets the inner one.
func (p *fastPath) appendInWindow(out []Frame, short shortRule) (n int, refused shortRule) {
	pc, sp, last := p.pc, p.sp-p.stackAddr, p.lastStep
	for !last.forbidsNext(short) {
		returnSlot := sp + short.returnOffset()
		if short&usesFP != 0 {
			returnSlot = p.fp - p.stackAddr + short.returnOffset()
			if p.fp%wordSize != 0 {
				break // The frame pointer is unknown, or points to no frame.
			}
		}
		fpSlot := returnSlot + short.fpOffset()
		if returnSlot > uint64(p.lastWord) || int64(fpSlot) < int64(sp) {
			break // The slots lie past the copy, or below the frame.
		}
		if uint(n) >= uint(len(out)) {
			break
		}
		out[n] = Frame{PC: pc, SP: sp + p.stackAddr, Method: last.method()}
		if last.spUnknown() {
			out[n].SP = 0
		}
		n++

		// Step to the caller. Whether a function saves FP is as good as random, so
		// a mask chooses the value: a branch would be mispredicted.
		pc = p.word(returnSlot) & p.addressMask
		sp = returnSlot + short.cfaOffset()
		last = short
		p.fp ^= (p.fp ^ p.word(fpSlot)) & short.savesFPMask()
		if short&losesFP != 0 {
			p.fp = unknownFP
		}

		// Find the caller's rule. This is table.probe without its bounds checks.
		if !p.window.holds(pc) {
			short = noShortRule
			break
		}
		key := p.window.returnKey(pc)
		i := key.firstIndex(p.indexMask)
		entry := p.entry(i)
		for entry.key.Load() != uint64(key) {
			if entry.key.Load() == noKey {
				p.pc, p.sp, p.lastStep = pc, sp+p.stackAddr, last
				return n, noShortRule
			}
			i = (i + 1) & p.indexMask
			entry = p.entry(i)
		}
		short = shortRule(entry.short.Load())
	}
	p.pc, p.sp, p.lastStep = pc, sp+p.stackAddr, last
	return n, short
}

// entry returns an entry of the cache. i must be at most p.indexMask.
func (p *fastPath) entry(i uint64) *cacheEntry {
	return (*cacheEntry)(unsafe.Add(unsafe.Pointer(p.entries), uintptr(i)*unsafe.Sizeof(cacheEntry{})))
}

// word reads from the copy of the stack. offset must be at most p.lastWord.
func (p *fastPath) word(offset uint64) uint64 {
	return binary.LittleEndian.Uint64((*[wordSize]byte)(unsafe.Add(unsafe.Pointer(p.stack), offset))[:])
}
