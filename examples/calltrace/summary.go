package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// This file reads a trace of CALLTRACE_MODE=summary, in which the recorder has added
// up the calls itself. The fields of the blocks are exported for encoding/binary.

// measures has nanoseconds, and then the counters.
type measures struct {
	Time   uint64
	Counts counts
}

type threadRecord struct {
	Serial, TID                                         uint32
	Name                                                [16]byte
	Events, Calls, Unmatched, Unclosed, Depth, MaxDepth uint64
	Clock                                               measures
}

// A totalsRecord has the calls from one site, or starts a functionRecord. Threads that
// ran at the same time each have their own.
type totalsRecord struct {
	Function, Site, PC uint64
	Calls              uint64
	Open, Thread       uint32 // how many calls were still open, and whose they were
	Self, Inclusive    measures
}

type functionRecord struct {
	Totals            totalsRecord
	OpenedAt          uint64
	Shortest, Longest uint64
	Buckets           [496]uint64
}

// A summaryReader makes the profile that replaying the events would have.
type summaryReader struct {
	*profile
	clocks map[uint32]measures // of each thread, at its last event
}

func reportOfSummary(t *trace, x *index, opts *options) (*report, error) {
	const needsEvents = "%s needs each call, and this is a summary: record without CALLTRACE_MODE=summary"
	switch {
	case opts.subtract:
		return nil, fmt.Errorf(needsEvents, "--subtract-overhead")
	case slices.Contains([]string{"folded", "flamegraph", "chrome"}, opts.format):
		return nil, fmt.Errorf(needsEvents, "--format "+opts.format)
	}
	if t.cut {
		return nil, errSummaryCut
	}
	s := &summaryReader{&profile{index: x, threads: map[uint32]*thread{}}, map[uint32]measures{}}
	// A thread may carry on with totals that stand before its own block.
	if err := t.blocks(s.readThread); err != nil {
		return nil, err
	}
	if err := t.blocks(s.readTotals); err != nil {
		return nil, err
	}
	// The recorder cannot know that the copies which a compiler makes of a recursive
	// call are one line, and counts a moment once for each.
	for _, site := range s.sites {
		site.Inclusive = min(site.Inclusive, site.callee.Inclusive)
	}
	return newReport(t, s.profile, false), nil
}

var errSummaryCut = errors.New("the summary is damaged or cut short, and part of one would give wrong totals")

func (s *summaryReader) readThread(kind uint32, body []byte) error {
	if kind != threadBlock {
		return nil
	}
	var r threadRecord
	if _, err := binary.Decode(body, le, &r); err != nil {
		return errSummaryCut
	}
	s.clocks[r.Serial] = r.Clock
	s.threads[r.Serial] = &thread{
		threadID: &threadID{serial: r.Serial, tid: r.TID, name: cString(r.Name[:])},
		totals: totals{
			Events: r.Events, Calls: r.Calls, Time: r.Clock.Time, MaxDepth: int(r.MaxDepth),
			Unmatched: r.Unmatched, Unclosed: r.Unclosed + r.Depth,
		},
	}
	return nil
}

func (s *summaryReader) readTotals(kind uint32, body []byte) error {
	switch kind {
	case siteBlock:
		var r totalsRecord
		if _, err := binary.Decode(body, le, &r); err != nil {
			return errSummaryCut
		}
		return s.addSite(&r)
	case functionBlock:
		var r functionRecord
		if _, err := binary.Decode(body, le, &r); err != nil {
			return errSummaryCut
		}
		s.addFunction(&r)
	}
	return nil
}

func (s *summaryReader) addSite(r *totalsRecord) error {
	if r.Calls == 0 {
		return nil // the recorder stopped before it got to the call
	}
	o, err := s.origin(event{function: r.Function, site: r.Site, pc: r.PC})
	if err != nil {
		return err
	}
	s.addCost(&o.site.cost, r)
	return nil
}

func (s *summaryReader) addFunction(r *functionRecord) {
	if r.Totals.Calls == 0 {
		return
	}
	f := s.function(r.Totals.Function)
	s.addCost(&f.cost, &r.Totals)
	f.selfCounts.add(r.Totals.Self.Counts)
	f.inclusiveCounts.add(s.inclusive(&r.Totals).Counts)
	for bucket, n := range r.Buckets {
		if n > 0 {
			f.durations.addBucket(bucket, n, r.Shortest, r.Longest)
		}
	}
	if r.Totals.Open > 0 {
		f.durations.add(s.clocks[r.Totals.Thread].Time - r.OpenedAt)
	}
}

func (s *summaryReader) addCost(sum *cost, r *totalsRecord) {
	sum.Calls += r.Calls
	sum.Self += r.Self.Time
	sum.Inclusive += s.inclusive(r).Time
}

// inclusive ends the calls that were still open at their thread's last event.
func (s *summaryReader) inclusive(r *totalsRecord) measures {
	m := r.Inclusive
	if r.Open > 0 {
		clock := s.clocks[r.Thread]
		m.Time += clock.Time
		m.Counts.add(clock.Counts)
	}
	// A thread that is killed within a hook may have counted a call as open or closed, and not
	// yet moved the total by its clock. The self total is then the best that is known.
	if int64(m.Time) < int64(r.Self.Time) {
		return r.Self
	}
	return m
}
