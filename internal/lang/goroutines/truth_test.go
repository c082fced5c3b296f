//go:build linux && amd64

package goroutines_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/unspool"
	"example.com/unspool/unwind"
)

// This file holds stacks against the dump that Go's runtime prints under
// GOTRACEBACK=system or crash, which hides no goroutine and no frame of Go.

// A dumped is one goroutine of a dump.
type dumped struct {
	state   string
	frames  []string // the machine frames, as machineFrame gives them
	calls   []string // the source-level calls in package main, as call gives them
	creator string   // likewise
	parent  uint64
}

var (
	headingPattern = regexp.MustCompile(`(?m)^goroutine ([1-9]\d*) [^[]*\[([^],]*)`)
	framePattern   = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(\S+):(\d+)(?: \+\w+)?(?: fp=\w+ sp=(\w+) pc=(\w+))?`)
	creatorPattern = regexp.MustCompile(`(?m)^created by (\S+)(?: in goroutine (\d+))?\n\t(\S+):(\d+)`)
)

func machineFrame(sp, pc uint64) string { return fmt.Sprintf("sp=%#x pc=%#x", sp, pc) }

func call(p *unspool.Place) string { return fmt.Sprintf("%s %s:%d", p.Function, p.File, p.Line) }

// isOwnCall leaves out the wrappers that the compiler makes for go statements and for cgo.
func isOwnCall(function string) bool {
	return strings.HasPrefix(function, "main.") && !strings.Contains(function, "wrap") && !strings.Contains(function, "._C")
}

func parseDump(dump string) map[uint64]dumped {
	all := map[uint64]dumped{}
	for block := range strings.SplitSeq(dump, "\n\n") {
		heading := headingPattern.FindStringSubmatch(block)
		if heading == nil {
			continue
		}
		g := dumped{state: strings.TrimSuffix(heading[2], " (scan)")}
		for _, m := range framePattern.FindAllStringSubmatch(block, -1) {
			if isOwnCall(m[1]) {
				g.calls = append(g.calls, m[1]+" "+m[2]+":"+m[3])
			}
			if m[4] != "" {
				g.frames = append(g.frames, "sp="+m[4]+" pc="+m[5])
			}
		}
		if m := creatorPattern.FindStringSubmatch(block); m != nil {
			g.creator = m[1] + " " + m[3] + ":" + m[4]
			g.parent, _ = strconv.ParseUint(m[2], 10, 64)
		}
		// Each thread that takes the signal prints its goroutine again.
		id, _ := strconv.ParseUint(heading[1], 10, 64)
		if _, seen := all[id]; !seen {
			all[id] = g
		}
	}
	return all
}

func functionsOf(s *unspool.Stack) (names []string) {
	for _, f := range s.Frames {
		names = append(names, f.Function)
	}
	return names
}

// withFunction returns the stacks that have a frame of that function.
func withFunction(stacks []*unspool.Stack, function string) []*unspool.Stack {
	lacks := func(s *unspool.Stack) bool { return !slices.Contains(functionsOf(s), function) }
	return slices.DeleteFunc(slices.Clone(stacks), lacks)
}

// checkAgainstDump wants the dump's goroutines, each once, and the program's own ones
// exactly as it has them. The runtime's may have moved between the dump and the capture.
func checkAgainstDump(t *testing.T, stacks []*unspool.Stack, dump string) {
	t.Helper()
	want := parseDump(dump)
	if len(want) < 4 {
		t.Fatalf("the dump has %d goroutines:\n%s", len(want), dump)
	}
	for _, s := range stacks {
		if s.Goroutine == nil {
			continue
		}
		g, ok := want[s.Goroutine.ID]
		delete(want, s.Goroutine.ID)
		switch {
		case !ok:
			t.Errorf("repeated, or not in the dump:\n%v", s)
		case len(g.calls) > 0:
			checkGoroutine(t, s, g)
		case s.TID == 0 && s.End.Reason != unwind.Complete:
			t.Errorf("not complete:\n%v", s)
		}
	}
	for id, g := range want {
		t.Errorf("goroutine %d is missing: %+v", id, g)
	}
}

func checkGoroutine(t *testing.T, s *unspool.Stack, want dumped) {
	t.Helper()
	var got dumped
	for _, f := range s.Frames {
		if isOwnCall(f.Function) {
			got.calls = append(got.calls, call(f.Place))
		}
		if f.Kind != unspool.Inlined {
			got.frames = append(got.frames, machineFrame(f.SP, f.PC))
		}
	}
	if s.CreatedBy != nil {
		got.creator = call(s.CreatedBy)
	}
	if got.creator != want.creator || s.Goroutine.Parent != want.parent || s.End.Reason != unwind.Complete {
		t.Errorf("want a complete stack, created by %q in goroutine %d:\n%v", want.creator, want.parent, s)
	}
	if slices.Contains(functionsOf(s), "main.spin") {
		return // it does not hold still
	}
	state := s.Goroutine.State
	if state == "waiting" {
		state = s.Goroutine.WaitReason
	}
	if state != want.state || !slices.Equal(got.calls, want.calls) {
		t.Errorf("want [%s] and %q:\n%v", want.state, want.calls, s)
	}
	// The runtime shows no frame of a thread's or of C.
	onOwnStack := s.TID == 0 && !slices.Contains(functionsOf(s), "runtime.cgocallback")
	if onOwnStack && !slices.Equal(got.frames, want.frames) {
		t.Errorf("goroutine %d has the frames\n%q, want\n%q", s.Goroutine.ID, got.frames, want.frames)
	}
}
