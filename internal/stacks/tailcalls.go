package stacks

import (
	"slices"

	"example.com/unspool/internal/elf/tailcall"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// spliceTailCalls puts the functions that were left by a tail call between the machine
// frames of st. Frames must be just what st.appendFrames gave.
func (t *Tracer) spliceTailCalls(frames []Frame, st *MachineStack, space *module.Space) []Frame {
	if !t.opts.TailCalls || len(st.Frames) < 2 {
		return frames
	}
	t.native = append(t.native[:0], frames...)
	frames, rest := frames[:0], t.native
	for i, site := range st.Sites {
		own := rest[:len(site.places)]
		rest = rest[len(own):]
		// An interrupted frame has made no call, and a guessed one may not be the caller.
		caller := st.Frames[i]
		if i > 0 && !caller.Exact && !own[0].Guess {
			for _, jump := range t.tailCalls.Between(space, st.Frames[i-1].Addr(), caller.PC) {
				frames = t.appendTailCall(frames, space, jump, caller)
			}
		}
		frames = append(frames, own...)
	}
	return frames
}

// appendTailCall appends the function that holds a jump, after any that are inlined there.
func (t *Tracer) appendTailCall(frames []Frame, space *module.Space, jump tailcall.Jump, caller unwind.Frame) []Frame {
	site := t.siteOf(space, unwind.Frame{PC: jump.PC, Exact: jump.Exact})
	places := site.places
	if jump.IsOneOfSeveral {
		places = site.withoutLine()
	}
	for i := range places {
		frames = append(frames, Frame{PC: jump.PC, SP: caller.SP, Method: caller.Method, Kind: Inlined, Place: &places[i]})
	}
	frames[len(frames)-1].Kind = TailCall
	return frames
}

// withoutLine returns one Place, for the function that holds the site as a whole.
func (s *Site) withoutLine() []Place {
	if s.wholeFunction == nil {
		place := s.places[len(s.places)-1]
		place.Line, place.Column = 0, 0
		s.wholeFunction = []Place{place}
	}
	return s.wholeFunction
}

// withoutTailCalls returns the frames that there would be if none had been asked for.
func withoutTailCalls(frames []Frame) []Frame {
	if !slices.ContainsFunc(frames, func(f Frame) bool { return f.Kind == TailCall }) {
		return frames
	}
	var kept []Frame
	for chain := range Chains(frames) {
		if chain.Outermost().Kind != TailCall {
			kept = append(kept, chain...)
		}
	}
	return kept
}
