package truth

import (
	"fmt"

	"example.com/unspool/internal/testing/truth/record"
	"example.com/unspool/unwind"
)

// A Score counts samples. A stack is exact if it is the true one, and truncated
// if it is a proper prefix that does not claim to be complete. Any other is wrong.
type Score struct {
	Exact, Truncated, Wrong int
	// Unproven counts the exact stacks that did not end as complete.
	Unproven int
	Misses   []Miss
}

// A Miss is a sample that was not unwound exactly.
type Miss struct {
	TID   int
	Wrong bool
	// The last frame that was right, and so the one that the unwinder could not
	// get past.
	File   string
	Offset uint64
}

// Total returns the number of samples.
func (s *Score) Total() int { return s.Exact + s.Truncated + s.Wrong }

// Percent returns n as a share of Total.
func (s *Score) Percent(n int) float64 { return 100 * float64(n) / float64(s.Total()) }

// Add adds the counts of t to s.
func (s *Score) Add(t *Score) {
	s.Exact += t.Exact
	s.Truncated += t.Truncated
	s.Wrong += t.Wrong
	s.Unproven += t.Unproven
}

// Meets reports whether s is on target for v.
func (s *Score) Meets(v Variant) bool {
	exact, wrong := v.Target()
	return s.Percent(s.Exact) >= exact && s.Percent(s.Wrong) <= wrong
}

func (s *Score) String() string {
	return fmt.Sprintf("%6d samples  exact %6.2f%%  wrong %.2f%%  (%d truncated, %d wrong, %d exact but not complete)",
		s.Total(), s.Percent(s.Exact), s.Percent(s.Wrong), s.Truncated, s.Wrong, s.Unproven)
}

// judge counts one sample, for which the unwinder gave frames.
func (s *Score) judge(r *record.Recording, sample record.Sample, frames []unwind.Frame, complete bool) {
	truth := sample.Truth
	agreed := 0
	for agreed < min(len(frames), len(truth)) && frames[agreed].PC == uint64(truth[agreed]) {
		agreed++
	}
	hasFalseFrame := agreed < len(frames)
	lacksFrames := agreed < len(truth)
	if !hasFalseFrame && !lacksFrames {
		s.Exact++
		if !complete {
			s.Unproven++
		}
		return
	}
	// A short stack that claims to be complete misleads as a false frame does.
	wrong := hasFalseFrame || complete
	if wrong {
		s.Wrong++
	} else {
		s.Truncated++
	}
	lastRight := truth[max(agreed-1, 0)]
	m, _ := r.MappingAt(lastRight)
	s.Misses = append(s.Misses, Miss{TID: sample.TID, Wrong: wrong, File: m.Path, Offset: uint64(lastRight - m.Start + m.Offset)})
}
