package python

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/unspool/unwind"
)

// A frame is what is read of one of the interpreter's frames.
type frame struct {
	addr, previous, code uint64
	instruction          uint64 // its address; in 3.10, its index, of which the high half is not part
	owner                uint64
	copyIndex            int
	hasSavedStack        bool // in 3.10: the loop is not using its stack of values
	anchor               uint64
}

// A loopCall is the cframe of one call of the evaluation loop, up to 3.12.
type loopCall struct {
	addr      uint64
	innermost uint64 // its current frame, from 3.11
}

func (in *interpreter) frameAt(addr uint64) (frame, error) {
	b, err := in.readNearby(addr, in.frameSize())
	if err != nil {
		return frame{}, err
	}
	// From 3.14 the low bits of a reference say how it is counted.
	const tagBits = 3
	f := frame{
		addr:        addr,
		previous:    word(b, in.framePrevious),
		code:        word(b, in.frameCode) &^ tagBits,
		instruction: word(b, in.frameInstruction),
	}
	if in.frameOwner != 0 {
		f.owner = uint64(b[in.frameOwner])
	}
	if in.frameCopyIndex != 0 {
		f.copyIndex = cInt(b, in.frameCopyIndex)
	}
	if in.frameStackDepth != 0 {
		f.hasSavedStack = cInt(b, in.frameStackDepth) >= 0
	}
	return f, nil
}

// isEntry reports whether f is the frame that a call of the loop puts on the C stack, from
// 3.12, before those that it runs.
func (in *interpreter) isEntry(f *frame) bool { return in.ownerEntry != 0 && f.owner >= in.ownerEntry }

// innermostAnchor returns the anchor of a thread state's innermost frames, or zero.
func (in *interpreter) innermostAnchor(state uint64) uint64 {
	if in.threadCFrame != 0 {
		cframe, _ := in.wordAt(state + in.threadCFrame)
		return cframe
	}
	in.startList()
	addr, _ := in.wordAt(state + in.threadFrame)
	for addr != 0 && in.visit(addr) == nil {
		f, err := in.frameAt(addr)
		if err != nil {
			break
		}
		if in.isEntry(&f) {
			return addr
		}
		addr = f.previous
	}
	return 0
}

// appendFrames appends the frames of a thread state, as far as they can be read.
func (in *interpreter) appendFrames(dst []unwind.InterpretedFrame, state uint64) ([]unwind.InterpretedFrame, error) {
	callsErr := in.readLoopCalls(state)
	framesErr := in.readFrames(state)
	switch in.minor {
	case 10:
		in.anchorOneToEachCall()
	case 11, 12:
		in.anchorByInnermostFrames()
	default:
		in.anchorByEntryFrames()
	}

	var codeErr error
	lastGood := len(dst)
	for i := range in.frames {
		f := &in.frames[i]
		if in.isEntry(f) {
			continue
		}
		out := unwind.InterpretedFrame{Language: language, Anchor: f.anchor}
		hasStarted, err := in.describe(&out, f)
		switch {
		case err != nil:
			// A frame without a name shows the gap, if there is a good one beyond it.
			codeErr = cmp.Or(codeErr, fmt.Errorf("the code of the frame at %#x: %w", f.addr, err))
			dst = append(dst, out)
		case hasStarted:
			dst = append(dst, out)
			lastGood = len(dst)
		}
	}
	return dst[:lastGood], cmp.Or(codeErr, framesErr, callsErr)
}

// readLoopCalls sets in.calls, innermost first.
func (in *interpreter) readLoopCalls(state uint64) error {
	in.calls = in.calls[:0]
	if in.threadCFrame == 0 {
		return nil
	}
	in.startList()
	addr, err := in.wordAt(state + in.threadCFrame)
	// The last is the root, which is no call. In 3.10 its own link is never initialized.
	for err == nil && addr != 0 && addr != state+in.threadRootCFrame {
		if err := in.visit(addr); err != nil {
			return err
		}
		b, err := in.readNearby(addr, max(in.cframePrevious, in.cframeFrame)+8)
		if err != nil {
			return err
		}
		in.calls = append(in.calls, loopCall{addr: addr, innermost: word(b, in.cframeFrame)})
		addr = word(b, in.cframePrevious)
	}
	return err
}

var errUnlinked = errors.New("its innermost frames do not lead to their callers, and are left out")

// readFrames sets in.frames, innermost first.
func (in *interpreter) readFrames(state uint64) error {
	in.frames = in.frames[:0]
	if in.threadFrame != 0 {
		innermost, err := in.wordAt(state + in.threadFrame)
		if err != nil {
			return err
		}
		return in.followFrames(innermost)
	}
	if len(in.calls) == 0 {
		return nil
	}
	err := in.followFrames(in.calls[0].innermost)
	if !in.isHalfLinked(err) {
		return err
	}
	in.calls = slices.Delete(in.calls, 0, 1)
	return cmp.Or(in.followFrames(in.calls[0].innermost), errUnlinked)
}

// isHalfLinked reports whether the frames, whose walk ended with err, came from a cframe that
// was not filled in yet. The loop of 3.11 and 3.12 links its cframe first, and until it has
// set the frame there, that is whatever the stack held before.
func (in *interpreter) isHalfLinked(err error) bool {
	isCaller := func(f frame) bool { return f.addr == in.calls[1].innermost }
	if len(in.calls) < 2 || slices.ContainsFunc(in.frames, isCaller) {
		return false
	}
	if err == nil || len(in.frames) == 0 {
		return true
	}
	// A list that starts well and then breaks is damaged, and its start is worth having.
	_, err = in.codeAt(in.frames[0].code)
	return err != nil
}

// followFrames sets in.frames to the list that starts at addr.
func (in *interpreter) followFrames(addr uint64) error {
	in.frames = in.frames[:0]
	in.startList()
	for addr != 0 {
		if err := in.visit(addr); err != nil {
			return err
		}
		f, err := in.frameAt(addr)
		if err != nil {
			return err
		}
		in.frames = append(in.frames, f)
		addr = f.previous
	}
	return nil
}

// anchorOneToEachCall serves 3.10, whose loop runs one frame.
func (in *interpreter) anchorOneToEachCall() {
	// A throw into a generator that is in "yield from", as when a task is cancelled, links
	// that generator's frame without running it. It goes with the frame that threw.
	surplus := len(in.frames) - len(in.calls)
	next := 0
	for i := 0; i < len(in.frames) && next < len(in.calls); i++ {
		f := &in.frames[i]
		f.anchor = in.calls[next].addr
		if surplus > 0 && f.hasSavedStack {
			surplus--
		} else {
			next++
		}
	}
}

// anchorByInnermostFrames serves 3.11 and 3.12, where a call's frames end with the
// innermost frame of the call before it.
func (in *interpreter) anchorByInnermostFrames() {
	calls := in.calls
	for i := range in.frames {
		f := &in.frames[i]
		for len(calls) > 1 && calls[1].innermost == f.addr {
			calls = calls[1:]
		}
		f.anchor = calls[0].addr
	}
}

// anchorByEntryFrames serves from 3.13, where a call's frames end with its entry frame.
func (in *interpreter) anchorByEntryFrames() {
	var anchor uint64
	for i := len(in.frames) - 1; i >= 0; i-- {
		f := &in.frames[i]
		if in.isEntry(f) {
			anchor = f.addr
		}
		f.anchor = anchor
	}
}

// describe sets the function and line of out. It reports false for a frame that the
// interpreter does not show either (_PyFrame_IsIncomplete): one whose prologue is still
// running, or the shim that checks what __init__ returns.
func (in *interpreter) describe(out *unwind.InterpretedFrame, f *frame) (hasStarted bool, err error) {
	c, err := in.codeAt(f.code)
	if err != nil {
		return false, err
	}
	index, err := in.instructionIndex(f, c)
	if err != nil {
		return false, err
	}
	if in.minor > 10 && f.owner != in.ownerGenerator && index < int64(c.firstTraceable) {
		return false, nil
	}
	out.Function = c.name
	out.File = c.file
	out.StartLine = c.firstLine
	out.Line = c.lineOf(index)
	return true, nil
}

// instructionIndex returns where f is in its code, in units of two bytes. Before the first
// instruction, that is -1.
func (in *interpreter) instructionIndex(f *frame, c *code) (int64, error) {
	if in.minor == 10 {
		return int64(int32(f.instruction)), nil
	}
	bytecode := f.code + in.codeSize
	// The first copy is the one in the code object.
	if f.copyIndex != 0 {
		var err error
		bytecode, err = in.wordAt(c.copies + in.copiesEntries + 8*uint64(f.copyIndex))
		if err != nil {
			return 0, err
		}
	}
	index := int64(f.instruction-bytecode) / codeUnit
	if index < -1 {
		return 0, fmt.Errorf("it does not hold the frame's instruction, at %#x", f.instruction)
	}
	return index, nil
}
