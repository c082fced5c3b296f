package stacks

import (
	"context"
	"slices"
	"strconv"

	"example.com/unspool/capture"
)

// A Selection says which threads are wanted. See the root package's Options.
type Selection struct {
	Crashed bool
	Threads []string // IDs and names
}

// allows reports whether s may be wanted, as far as that shows before it is unwound.
func (sel *Selection) allows(s *capture.Sample) bool {
	if sel.Crashed && s.Event != "" && s.Signal == 0 {
		return false
	}
	// A goroutine that is on no thread has the ID zero.
	hasID := s.TID != 0 && slices.Contains(sel.Threads, strconv.Itoa(s.TID))
	return len(sel.Threads) == 0 || hasID || slices.Contains(sel.Threads, s.Name)
}

// A skippedCommand is the command line that came with a thread which was not wanted.
type skippedCommand struct {
	pid  int
	args []string
}

// TraceSelected is Trace for a sample that is wanted, and reports whether s is.
func (t *Tracer) TraceSelected(ctx context.Context, dst *Stack, s *capture.Sample) bool {
	wanted := t.opts.Selection.allows(s)
	if wanted {
		t.Trace(ctx, dst, s)
		wanted = !t.opts.Selection.Crashed || dst.Crashed()
	}
	// The first stack that is given of a process has its command line.
	switch {
	case !wanted && s.Command != nil:
		t.skipped = skippedCommand{s.PID, s.Command}
	case wanted && s.Command == nil && t.skipped.pid == s.PID:
		dst.Command = t.skipped.args
		t.skipped = skippedCommand{}
	}
	return wanted
}
