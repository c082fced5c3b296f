package stacks

import (
	"context"
	"slices"

	"example.com/unspool/capture"
	"example.com/unspool/unwind"
)

// guessFurther adds to st, which has been named, the frames that can be guessed beyond it.
func (t *Tracer) guessFurther(ctx context.Context, st *MachineStack, s *capture.Sample) {
	if st.End.Reason == unwind.Complete || st.End.Reason == unwind.FrameLimit {
		return
	}
	certain := len(st.Frames)
	st.Frames, st.End = t.opts.Unwinder.AppendGuesses(st.Frames, &s.Thread)
	// A fetched file makes for better guesses, which may lead into more modules.
	for t.prepareModules(ctx, st) {
		st.Frames, st.End = t.opts.Unwinder.AppendGuesses(st.Frames[:certain], &s.Thread)
	}
	t.name(st, s.Thread.Space)
	for i := certain; i < len(st.Sites); i++ {
		st.Sites[i] = st.Sites[i].asGuess()
	}
}

// asGuess returns s with places that are marked as guessed. Frames that are certain
// share none of them, so the formats' caches tell the two apart at no cost.
func (s *Site) asGuess() *Site {
	if s.guessed == nil {
		guessed := *s
		guessed.places = slices.Clone(s.places)
		for i := range guessed.places {
			guessed.places[i].Guess = true
		}
		s.guessed = &guessed
	}
	return s.guessed
}

// markBeyondGuess marks the frames that were spliced in beyond the first guess, such as
// an interpreter's. Their places are shared with frames that are certain.
func markBeyondGuess(frames []Frame) {
	for i := 1; i < len(frames); i++ {
		if frames[i-1].Guess && !frames[i].Guess {
			place := *frames[i].Place
			place.Guess = true
			frames[i].Place = &place
		}
	}
}

// certainFrames returns the frames of st before any that were guessed.
func (st *MachineStack) certainFrames() []unwind.Frame {
	n := len(st.Frames)
	for n > 0 && st.Sites[n-1].places[0].Guess {
		n--
	}
	return st.Frames[:n]
}

// GuessedFrames returns how many of the outermost frames of s were guessed.
func (s *Stack) GuessedFrames() (count int) {
	for i := len(s.Frames) - 1; i >= 0 && s.Frames[i].Guess; i-- {
		count++
	}
	return count
}
