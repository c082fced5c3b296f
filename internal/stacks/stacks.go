// Package stacks turns samples into named stacks for the output formats and the
// doctor.
//
// A profile holds millions of frames at a few thousand addresses. A Walker
// resolves each address once, to a Site that every frame there shares, so
// that a format can render it once too.
package stacks

import (
	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// Options configures a Walker.
type Options struct {
	Unwinder   *unwind.Unwinder
	Symbolizer *symbol.Symbolizer // nil leaves frames unnamed
	// Prepare, if set, is called once for each module that a stack enters,
	// before the stack is final. It may fetch the module's files.
	Prepare func(*module.Module)
	// Warn, if set, receives the first problem that each module has.
	Warn func(error)
}

// A MachineStack is the frames of one sample, innermost first.
type MachineStack struct {
	Sample *capture.Sample
	Frames []unwind.Frame
	Sites  []*Site // one for each frame
	End    unwind.End
}

// IsTrampoline reports whether frame i is what a signal handler returns to.
func (st *MachineStack) IsTrampoline(i int) bool {
	if i+1 < len(st.Frames) {
		return st.Frames[i+1].Method == unwind.Signal
	}
	// Where the stack ends at one, it is the only return address that is exact.
	switch f := st.Frames[i]; f.Method {
	case unwind.CFI, unwind.SFrame, unwind.Instructions, unwind.FramePointer:
		return f.Exact && st.End.Reason != unwind.Complete
	default:
		return false
	}
}

// A Tracer is for one goroutine.
type Tracer struct {
	opts     Options
	stack    MachineStack
	sites    siteCache
	modules  map[*module.Module]*Module
	prepared map[*module.Module]bool
	scratch  []symbol.Location
}

// NewTracer returns a Walker.
func NewTracer(opts Options) *Tracer {
	return &Tracer{
		opts:     opts,
		modules:  map[*module.Module]*Module{},
		prepared: map[*module.Module]bool{},
	}
}

// Unwind unwinds and names s. The result is valid until the next call.
func (w *Tracer) Unwind(s *capture.Sample) *MachineStack {
	st := &w.stack
	st.Sample = s
	// A fetched file may carry the stack further, into more modules.
	for again := true; again; again = w.prepare(st) {
		st.Frames, st.End = w.opts.Unwinder.Append(st.Frames[:0], &s.Thread)
	}
	st.Sites = st.Sites[:0]
	for _, f := range st.Frames {
		st.Sites = append(st.Sites, w.site(s.Thread.Space, f))
	}
	return st
}

// prepare reports whether st enters a module that had not been prepared.
func (w *Tracer) prepare(st *MachineStack) (entered bool) {
	if w.opts.Prepare == nil {
		return false
	}
	for _, f := range st.Frames {
		m, _ := st.Sample.Thread.Space.Find(f.Addr())
		if m.Module != nil && !w.prepared[m.Module] {
			w.prepared[m.Module] = true
			w.opts.Prepare(m.Module)
			entered = true
		}
	}
	return entered
}
