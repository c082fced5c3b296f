package stacks

import "testing"

func TestFramesBeyondAGuessAreMarked(t *testing.T) {
	shared := &Place{Language: "python"}
	s := Stack{Frames: []Frame{{Place: shared}, {Place: &Place{Guess: true}}, {Place: shared}, {Place: shared}}}
	markBeyondGuess(s.Frames)
	if s.GuessedFrames() != 3 || shared.Guess {
		t.Errorf("%d frames are marked, and the shared place is %+v", s.GuessedFrames(), shared)
	}
}
