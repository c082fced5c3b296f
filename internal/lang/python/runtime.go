package python

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/unwind"
)

// Runtime is CPython as a [lang.Runtime].
type Runtime struct{ reader *Reader }

// Find implements [lang.Runtime].
func (rt *Runtime) Find(p *lang.Process) bool {
	hasRefused := false
	watched := *p
	watched.Warn = func(err error) {
		hasRefused = true
		p.Warn(err)
	}
	rt.reader = Find(&watched)
	if rt.reader == nil && !hasRefused {
		p.Warn(errors.New("the Python frames are not shown: there is no CPython interpreter among the files that are at hand"))
	}
	return rt.reader != nil
}

// Read gives each of p.Threads its Python frames.
func (rt *Runtime) Read(p *lang.Process) source.Source {
	owners := newOwners(p)
	var problems []error
	for _, in := range rt.reader.interpreters {
		in.begin(p.Memory)
		states, err := in.allStates()
		// A core leaves out the data of a second interpreter that never started.
		neverStarted := len(rt.reader.interpreters) > 1 && errors.Is(err, missingError(in.runtime+in.interpretersHead))
		if err != nil && !neverStarted {
			problems = append(problems, fmt.Errorf("the list of threads: %w", err))
		}
		for _, state := range states {
			if err := in.giveFrames(state, owners); err != nil {
				problems = append(problems, err)
			}
		}
	}
	if len(problems) > 0 {
		p.Warn(summarize(problems, p.Live))
	}
	return nil
}

// giveFrames adds the frames of a thread state to the thread that runs them.
func (in *interpreter) giveFrames(state uint64, owners *owners) error {
	frames, err := in.appendFrames(nil, state)
	if len(frames) == 0 && err == nil {
		return nil
	}
	var anchor, tid uint64
	if len(frames) > 0 {
		anchor = frames[0].Anchor
	}
	if in.threadID != 0 {
		tid, _ = in.wordAt(state + in.threadID) // zero is no thread's
	}
	s := owners.find(anchor, int(tid))
	if s == nil {
		return fmt.Errorf("the thread state at %#x: %w", state, cmp.Or(err, errors.New("its frames are on no thread's stack")))
	}
	isSecondState := len(s.Interpreted) > 0
	s.Interpreted = append(s.Interpreted, frames...)
	if isSecondState && owners.mergesLeft > 0 {
		owners.mergesLeft--
		sortByAnchor(s.Interpreted)
	}
	if err != nil {
		return fmt.Errorf("thread %d: %w", s.TID, err)
	}
	return nil
}

// summarize makes one warning, as a core without the heap has the same problem in every thread.
func summarize(problems []error, isLive bool) error {
	var remarks string
	if len(problems) > 1 {
		remarks = ", and " + plural.Count(len(problems)-1, "more problem")
	}
	if _, isMissing := errors.AsType[missingError](problems[0]); isMissing && !isLive {
		remarks += "; the heap is damaged, or the core leaves it out (see /proc/PID/coredump_filter)"
	}
	return fmt.Errorf("the Python frames are incomplete: %w%s", problems[0], remarks)
}

// A span is a stretch of stack that consecutive native frames of one thread take up. A
// thread has a second if it is in a signal handler that has a stack of its own.
type span struct {
	start, end uint64
	thread     *source.Sample
}

// owners finds the thread whose stack holds an anchor.
type owners struct {
	spans []span // by address
	// cutShort has the threads whose native stack is not complete, by ID.
	cutShort map[int]*source.Sample
	byID     map[int]*source.Sample
	// mergesLeft keeps a damaged list, whose states all lead to one thread, from taking
	// quadratic time.
	mergesLeft int
}

func newOwners(p *lang.Process) *owners {
	const maxMerges = 256
	o := &owners{cutShort: map[int]*source.Sample{}, byID: map[int]*source.Sample{}, mergesLeft: maxMerges}
	var follower source.Follower
	for i := range p.Threads {
		s := &p.Threads[i]
		thread := s.Thread
		thread.Memory = p.Memory
		frames, end := follower.Unwind(&thread)
		for k, f := range frames {
			if k == 0 || f.Method == unwind.Signal || f.SP < frames[k-1].SP {
				o.spans = append(o.spans, span{start: f.SP, thread: s})
			}
			o.spans[len(o.spans)-1].end = f.SP
		}
		o.byID[s.TID] = s
		if end.Reason != unwind.Complete {
			o.cutShort[s.TID] = s
		}
	}
	slices.SortFunc(o.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return o
}

// find returns the thread of a state, or nil. The ID that the state has is the last resort:
// 3.10 has none, and in a container it is not the one that the capture has.
func (o *owners) find(anchor uint64, tid int) *source.Sample {
	if anchor == 0 && tid != 0 {
		return o.byID[tid]
	}
	i := sort.Search(len(o.spans), func(i int) bool { return o.spans[i].start > anchor })
	if i > 0 {
		below := o.spans[i-1]
		if anchor < below.end {
			return below.thread
		}
		// Unwinding may have stopped, at a missing library, before it came to the interpreter.
		if o.cutShort[below.thread.TID] != nil && !source.TooFarAbove(anchor, below.end) {
			return below.thread
		}
	}
	if tid == 0 {
		return nil
	}
	return o.cutShort[tid]
}
