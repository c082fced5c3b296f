package stacks

import (
	"cmp"
	"context"

	"example.com/unspool/capture"
	"example.com/unspool/internal/elf/tailcall"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/postmortem"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// Options configures a Tracer.
type Options struct {
	Unwinder *unwind.Unwinder
	// OuterWalk, if set, has the options with which Trace finds a Stack's Outer.
	OuterWalk *unwind.Options
	// TailCalls adds the functions that were left by a tail call.
	TailCalls bool
	// Guess goes on past the end of a stack, by Unwinder.AppendGuesses.
	Guess bool
	// Symbolizer names the frames. Nil leaves them unnamed.
	Symbolizer *symbol.Symbolizer
	// Prepare, if set, is called for each module that a stack enters, before the
	// stack is final. It may fetch the module's files. Once it reports that it
	// is done, it is not called for that module again.
	Prepare func(context.Context, *module.Module) (done bool)
	// Warn, if set, receives the first problem that each module has.
	Warn func(error)
	// FunctionAddr, if set, gives Place.FunctionAddr for an ELF address that has no name.
	FunctionAddr func(*module.Module, uint64) uint64

	Selection Selection
	Extras    Extras
}

// A Tracer unwinds and names samples. It is for one goroutine.
type Tracer struct {
	opts        Options
	stack       MachineStack // the result of Unwind, reused
	sites       siteCache
	tailCalls   tailcall.Finder
	examiner    postmortem.Examiner
	loaded      loadedModules
	skipped     skippedCommand
	modules     map[*module.Module]*Module
	prepared    map[*module.Module]bool
	scratch     []symbol.Location
	sawShortage bool // a file of the site being made could not be opened for want of descriptors

	interpreted map[unwind.InterpretedFrame]*Place // by frames without their anchors
	native      []Frame                            // reused while other frames are spliced in
}

// maxModules bounds what a Tracer remembers of modules, which come and go for as
// long as a service runs. Past it, a module may be prepared and warned of again.
const maxModules = 1 << 16

// NewTracer returns a Tracer that has seen nothing yet.
func NewTracer(opts Options) *Tracer {
	return &Tracer{
		opts:     opts,
		modules:  map[*module.Module]*Module{},
		prepared: map[*module.Module]bool{},
	}
}

// Trace overwrites dst with the stack of s, and reuses the memory of its frames.
func (t *Tracer) Trace(ctx context.Context, dst *Stack, s *capture.Sample) {
	st := t.Unwind(ctx, s)
	frames := t.spliceTailCalls(st.appendFrames(dst.Frames[:0]), st, s.Thread.Space)
	*dst = stackWithoutFrames(s, st.End)
	dst.Frames = t.spliceInterpreted(frames, s.Interpreted, st.End.Reason)
	if t.opts.Guess {
		markBeyondGuess(dst.Frames)
	}
	dst.CreatedBy = t.creatorOf(s)
	dst.Fault, dst.Message = t.examiner.Explain((*source.Sample)(s), st.certainFrames())
	if st.End.Reason == unwind.FrameLimit && t.opts.OuterWalk != nil {
		dst.Outer = t.traceOuter(ctx, s, len(st.Frames))
		t.spliceOuter(dst.Outer, s.Interpreted)
	}
	t.addExtras(dst, s)
}

// stackWithoutFrames returns what a Stack takes from its sample as it is.
func stackWithoutFrames(s *capture.Sample, end unwind.End) Stack {
	return Stack{
		// A profiler that makes its own samples need not give the architecture twice.
		Arch:   cmp.Or(s.Arch, s.Thread.Regs.Arch()),
		PID:    s.PID,
		TID:    s.TID,
		Name:   s.Name,
		Signal: s.Signal,
		Time:   s.Time,
		Event:  s.Event,
		Weight: s.Weight,
		End:    end,

		Goroutine: s.Goroutine,

		Fault:    s.Fault,
		Message:  s.Message,
		Command:  s.Command,
		WaitsFor: s.WaitsFor,
	}
}

// Unwind unwinds and names s. The result is valid until the next call.
func (t *Tracer) Unwind(ctx context.Context, s *capture.Sample) *MachineStack {
	if len(t.prepared) > maxModules {
		clear(t.prepared)
	}
	st := &t.stack
	st.Sample = s
	st.Frames, st.End = t.opts.Unwinder.Append(st.Frames[:0], &s.Thread)
	// A fetched file may carry the stack further, into more modules.
	for t.prepareModules(ctx, st) {
		st.Frames, st.End = t.opts.Unwinder.Append(st.Frames[:0], &s.Thread)
	}
	t.name(st, s.Thread.Space)
	if t.opts.Guess {
		t.guessFurther(ctx, st, s)
	}
	return st
}

// name finds the site of each frame of st.
func (t *Tracer) name(st *MachineStack, space *module.Space) {
	if len(t.modules) > maxModules {
		clear(t.modules)
		t.sites.clear()
	}
	st.Sites = st.Sites[:0]
	for _, f := range st.Frames {
		st.Sites = append(st.Sites, t.siteOf(space, f))
	}
}

// prepareModules prepares the modules that st is the first to enter, and reports
// whether there were any.
func (t *Tracer) prepareModules(ctx context.Context, st *MachineStack) (preparedAny bool) {
	if t.opts.Prepare == nil {
		return false
	}
	for _, f := range st.Frames {
		m, _ := st.Sample.Thread.Space.Find(f.Addr())
		if m.Module == nil || t.prepared[m.Module] {
			continue
		}
		if !t.opts.Prepare(ctx, m.Module) {
			continue
		}
		t.prepared[m.Module] = true
		preparedAny = true
		t.tailCalls = tailcall.Finder{} // Its new files may have call sites.
		if t.modules[m.Module] != nil {
			// An earlier attempt was put off, and frames were named without its files.
			delete(t.modules, m.Module)
			t.sites.clear()
		}
	}
	return preparedAny
}
