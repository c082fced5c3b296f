package main

import (
	"testing"

	"example.com/unspool"
)

func TestSummaryCountsGuessedStacks(t *testing.T) {
	r := reportFlags{group: true}
	for _, c := range []struct {
		guess bool
		want  string
	}{{false, ""}, {true, "; 1 with guessed frames"}} {
		stack := &unspool.Stack{Frames: []unspool.Frame{{Place: &unspool.Place{}}, {Place: &unspool.Place{Guess: c.guess}}}}
		if err := r.write(nil, stack); err != nil || r.caveat() != c.want {
			t.Errorf("got %q and %v, want %q", r.caveat(), err, c.want)
		}
	}
}
