package stacks

import (
	"context"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source"
)

// traceOuter returns the far end of the stack of s, of which known frames have been
// found, or nil if it cannot be reached.
func (t *Tracer) traceOuter(ctx context.Context, s *capture.Sample, known int) *Outer {
	var outer *source.OuterFrames
	if copied, ok := s.Thread.Memory.(*source.CopiedMemory); ok {
		outer = copied.Outer
	}
	if outer == nil {
		outer = source.WalkOuter(s.Thread, known, *t.opts.OuterWalk)
	}
	if outer == nil {
		return nil
	}
	st := MachineStack{Sample: s, Frames: outer.Frames, End: outer.End}
	t.prepareModules(ctx, &st)
	t.name(&st, s.Thread.Space)
	frames := t.spliceTailCalls(st.appendFrames(nil), &st, s.Thread.Space)
	return &Outer{Skipped: outer.Skipped, Frames: frames, End: outer.End}
}
