package doctor

import (
	"slices"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// noteGoroutines counts the threads of a Go program, whose other goroutines are unseen.
// A profile is of what runs, and so misses nothing.
func (d *diagnosis) noteGoroutines(st *stacks.MachineStack) {
	d.hasGoroutines = d.hasGoroutines || d.sample.Goroutine != nil
	isGo := func(f unwind.Frame) bool { return f.Method == unwind.GoTable }
	if d.sample.Event == "" && slices.ContainsFunc(st.Frames, isGo) {
		d.tallyOf(Goroutines, nil)
	}
}

func explainGoroutines() (detail, remedy string) {
	return "This is a Go program, and its goroutines that are on no thread are not shown.",
		"Give --goroutines to 'unspool stack' or 'unspool snapshot', with a core or --pid."
}
