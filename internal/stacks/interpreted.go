package stacks

import (
	"slices"

	"example.com/unspool/unwind"
)

// maxInterpretedPlaces bounds the places of interpreted frames that a Tracer shares.
const maxInterpretedPlaces = 1 << 17

// interpretedPlace returns the one Place of all frames at the line of f.
func (t *Tracer) interpretedPlace(f unwind.InterpretedFrame) *Place {
	f.Anchor = 0
	place := t.interpreted[f]
	if place != nil {
		return place
	}
	if t.interpreted == nil || len(t.interpreted) >= maxInterpretedPlaces {
		t.interpreted = map[unwind.InterpretedFrame]*Place{}
	}
	place = &Place{Language: f.Language, Function: f.Function, File: f.File, Line: f.Line, StartLine: f.StartLine}
	t.interpreted[f] = place
	return place
}

// spliceInterpreted puts each interpreted frame before the machine frame that holds its anchor.
// The native frames are those of one walk, which ended for that reason.
//
// Those that no machine frame holds come last, without a PC: the native stack has ended early,
// and the interpreter knows the rest. But a stack that was cut at a limit gets no more.
func (t *Tracer) spliceInterpreted(frames []Frame, interpreted []unwind.InterpretedFrame, end unwind.Reason) []Frame {
	if len(interpreted) == 0 {
		return frames
	}
	t.native = append(t.native[:0], frames...)
	frames = frames[:0]
	for rest := t.native; len(rest) > 0; {
		length := 1
		for length < len(rest) && rest[length-1].Kind == Inlined {
			length++
		}
		host := &rest[length-1]
		// The span from a signal's trampoline to its caller may reach from one stack to another.
		if length < len(rest) && rest[length].Method != unwind.Signal {
			callerSP := rest[length].SP
			for len(interpreted) > 0 && holds(host.SP, callerSP, interpreted[0].Anchor) {
				place := t.interpretedPlace(interpreted[0])
				frames = append(frames, Frame{PC: host.PC, SP: host.SP, Method: host.Method, Kind: Interpreted, Place: place})
				interpreted = interpreted[1:]
			}
		}
		frames = append(frames, rest[:length]...)
		rest = rest[length:]
	}
	if end == unwind.FrameLimit {
		return frames
	}
	for _, f := range interpreted {
		frames = append(frames, Frame{Method: unwind.Recorded, Kind: Interpreted, Place: t.interpretedPlace(f)})
	}
	return frames
}

// holds reports whether the machine frame at sp holds addr. A recorded frame has no SP.
func holds(sp, callerSP, addr uint64) bool { return sp != 0 && sp <= addr && addr < callerSP }

// spliceOuter is spliceInterpreted for the far end of a stack.
func (t *Tracer) spliceOuter(outer *Outer, interpreted []unwind.InterpretedFrame) {
	if outer == nil || len(outer.Frames) == 0 {
		return
	}
	first := slices.IndexFunc(interpreted, func(f unwind.InterpretedFrame) bool { return f.Anchor >= outer.Frames[0].SP })
	if first >= 0 {
		outer.Frames = t.spliceInterpreted(outer.Frames, interpreted[first:], outer.End.Reason)
	}
}
