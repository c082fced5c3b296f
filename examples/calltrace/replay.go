package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// maxDepth is the most calls that one thread may have open.
const maxDepth = 1 << 22

// A cost is what some calls add up to, in nanoseconds.
type cost struct {
	Calls uint64 `json:"calls"`
	// Inclusive counts a moment once, however deep the recursion.
	Inclusive uint64 `json:"inclusive_ns"`
	Self      uint64 `json:"self_ns"`
}

// totals describe a thread or a whole trace.
type totals struct {
	Events uint64 `json:"events"`
	Calls  uint64 `json:"calls"`
	// Time is the sum of self time.
	Time      uint64 `json:"time_ns"`
	MaxDepth  int    `json:"max_depth"`
	Unmatched uint64 `json:"unmatched_exits"`
	Unclosed  uint64 `json:"unclosed_entries"`
}

func (t *totals) add(other totals) {
	t.Events += other.Events
	t.Calls += other.Calls
	t.Time += other.Time
	t.MaxDepth = max(t.MaxDepth, other.MaxDepth)
	t.Unmatched += other.Unmatched
	t.Unclosed += other.Unclosed
}

// A thread is the state of the replay for one thread.
type thread struct {
	*threadID
	totals
	stack  stack
	open   map[*cost]int // how often each function and call site is on the stack
	last   uint64        // the time of the last event
	clock  uint64        // that time from the start of the trace, less pauses and any overhead
	paused uint64        // the time that the recorder has spent growing the file
	counts counts        // at the last event
}

// releaseIfIdle frees the memory of a thread that has no open call, as it may have ended.
func (th *thread) releaseIfIdle() {
	if len(th.stack) == 0 {
		th.stack = nil
		th.open = nil
	}
}

// An observer is told of each call, while it is on top of the thread's stack.
type observer interface {
	enter(*thread, *call)
	leave(*thread, *call)
}

type noObserver struct{}

func (noObserver) enter(*thread, *call) {}
func (noObserver) leave(*thread, *call) {}

// A profile adds up a trace. Its size depends on the program and the number of
// threads, and not on the number of events.
type profile struct {
	*index
	observer observer
	overhead uint64 // to take off the time between two events
	start    uint64
	threads  map[uint32]*thread
}

// replay runs through all the events of t.
func replay(t *trace, x *index, overhead uint64, o observer) (*profile, error) {
	p := &profile{index: x, observer: o, overhead: overhead, start: t.start, threads: map[uint32]*thread{}}
	var th *thread
	err := t.events(func(id *threadID, e event) error {
		if th == nil || th.threadID != id {
			if th != nil {
				th.releaseIfIdle()
			}
			th = p.thread(id, e.time)
		}
		return p.apply(th, e)
	})
	if err != nil {
		return nil, err
	}
	for _, th := range p.sortedThreads() {
		p.abandon(th, 0)
	}
	return p, nil
}

// thread returns the thread of a block of events, which starts at now if it is new.
func (p *profile) thread(id *threadID, now uint64) *thread {
	th := p.threads[id.serial]
	if th == nil {
		th = &thread{last: now, clock: now - min(now, p.start)}
		p.threads[id.serial] = th
	}
	if th.open == nil {
		th.open = map[*cost]int{}
	}
	th.threadID = id // it may have been renamed
	return th
}

func (p *profile) sortedThreads() []*thread {
	return slices.SortedFunc(maps.Values(p.threads), func(a, b *thread) int { return cmp.Compare(a.serial, b.serial) })
}

func (p *profile) apply(th *thread, e event) error {
	th.Events++
	if e.exit {
		p.applyExit(th, e)
		return nil
	}
	return p.applyEntry(th, e)
}

func (p *profile) applyExit(th *thread, e event) {
	f := p.functions[e.function]
	isOpen := f != nil && th.open[&f.cost] > 0
	if !isOpen {
		th.Unmatched++
		p.advance(th, e)
		return
	}
	p.abandon(th, th.stack.endedBy(e)+1)
	p.advance(th, e)
	p.pop(th)
}

func (p *profile) applyEntry(th *thread, e event) error {
	o, err := p.origin(e)
	if err != nil {
		return err
	}
	c := call{origin: o, returnTo: e.site, pc: e.pc, sp: e.sp}
	p.abandon(th, th.stack.liveAtEntry(&c))
	p.advance(th, e)
	if len(th.stack) == maxDepth {
		return fmt.Errorf("thread %d is deeper than the limit of %d calls", th.tid, maxDepth)
	}
	p.push(th, c)
	return nil
}

// advance charges the time since the last event to the innermost call. That
// time holds the end of one hook and the start of the next: one hook in all.
func (p *profile) advance(th *thread, e event) {
	now := max(e.time, th.last)
	pause := min(e.pause, now-th.last)
	th.paused += pause
	elapsed := now - th.last - pause
	elapsed -= min(elapsed, p.overhead)
	th.last = now
	th.clock += elapsed
	if n := len(th.stack); n > 0 {
		th.stack[n-1].self += elapsed
		th.Time += elapsed
		innermost := th.stack[n-1].function
		innermost.selfCounts.add(e.counts)
		innermost.selfCounts.subtract(th.counts)
	}
	th.counts = e.counts
}

func (p *profile) push(th *thread, c call) {
	c.start = th.clock
	th.stack = append(th.stack, c)
	th.open[&c.function.cost]++
	th.open[&c.site.cost]++
	if th.open[&c.function.cost] == 1 {
		c.function.inclusiveCounts.subtract(th.counts) // pop adds the counts at the end
	}
	th.Calls++
	th.MaxDepth = max(th.MaxDepth, len(th.stack))
	p.observer.enter(th, &th.stack[len(th.stack)-1])
}

func (p *profile) pop(th *thread) {
	c := &th.stack[len(th.stack)-1]
	duration := th.clock - c.start
	c.function.durations.add(duration)
	if th.open[&c.function.cost] == 1 {
		c.function.inclusiveCounts.add(th.counts)
	}
	for _, sum := range []*cost{&c.function.cost, &c.site.cost} {
		sum.Calls++
		sum.Self += c.self
		th.open[sum]--
		if th.open[sum] == 0 { // only the outermost of recursive calls counts
			sum.Inclusive += duration
			delete(th.open, sum)
		}
	}
	p.observer.leave(th, c)
	th.stack = th.stack[:len(th.stack)-1]
}

// abandon keeps the outermost live calls and ends the others. Those have no exit
// event, so they end at the last moment that they were known to be open.
func (p *profile) abandon(th *thread, live int) {
	for len(th.stack) > live {
		th.Unclosed++
		p.pop(th)
	}
}
