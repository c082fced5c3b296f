package main

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
)

// A report is what a trace adds up to. It is also the JSON format.
type report struct {
	Notices   []string      `json:"notices"`
	Version   int           `json:"calltrace"`
	Summary   summary       `json:"summary"`
	Threads   []threadRow   `json:"threads"`
	Functions []functionRow `json:"functions"` // by self time
	Callers   []callerRow   `json:"callers"`   // by inclusive time
}

const reportVersion = 1

type summary struct {
	totals
	Threads    int    `json:"threads"`
	HookCost   uint32 `json:"hook_ns"`
	Subtracted bool   `json:"overhead_subtracted"`
	// Counters names those that each function has.
	Counters []string `json:"counters,omitempty"`
}

type threadRow struct {
	TID  uint32 `json:"tid"`
	Name string `json:"name"`
	totals
}

type functionRow struct {
	place
	cost
	P50      uint64                 `json:"p50_ns"`
	P99      uint64                 `json:"p99_ns"`
	Max      uint64                 `json:"max_ns"`
	Counters map[string]counterCost `json:"counters,omitempty"`
}

// A counterCost is how much of one counter the calls of a function used.
type counterCost struct {
	Inclusive uint64 `json:"inclusive"`
	Self      uint64 `json:"self"`
}

type callerRow struct {
	Callee place `json:"callee"`
	Caller place `json:"caller"`
	cost
}

func newReport(t *trace, p *profile, subtracted bool) *report {
	r := &report{
		// The slices are never nil, so that JSON has [] and not null.
		Notices:   append([]string{}, t.notices()...),
		Version:   reportVersion,
		Summary:   summary{Threads: len(p.threads), HookCost: t.header.HookCost, Subtracted: subtracted},
		Threads:   []threadRow{},
		Functions: []functionRow{},
		Callers:   []callerRow{},
	}
	for _, name := range t.settings.wholeCounters() {
		r.Summary.Counters = append(r.Summary.Counters, name)
	}
	for _, th := range p.sortedThreads() {
		r.Threads = append(r.Threads, threadRow{th.tid, printable(th.name), th.totals})
		r.Summary.add(th.totals)
	}
	for _, f := range p.functions {
		h := &f.durations
		row := functionRow{f.place, f.cost, h.percentile(50), h.percentile(99), h.max, map[string]counterCost{}}
		for i, name := range t.settings.wholeCounters() {
			row.Counters[name] = counterCost{f.inclusiveCounts[i], f.selfCounts[i]}
		}
		r.Functions = append(r.Functions, row)
	}
	slices.SortFunc(r.Functions, func(a, b functionRow) int {
		return cmp.Or(cmp.Compare(b.Self, a.Self), comparePlaces(a.place, b.place))
	})
	for _, s := range p.sites {
		r.Callers = append(r.Callers, callerRow{s.callee.place, s.caller, s.cost})
	}
	slices.SortFunc(r.Callers, func(a, b callerRow) int {
		return cmp.Or(cmp.Compare(b.Inclusive, a.Inclusive), comparePlaces(a.Callee, b.Callee), comparePlaces(a.Caller, b.Caller))
	})
	return r
}

func comparePlaces(a, b place) int {
	return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

func writeJSON(w io.Writer, r *report) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(r)
}
