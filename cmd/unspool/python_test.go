package main

import (
	"strings"
	"testing"

	"example.com/unspool"
	"example.com/unspool/capture"
)

func TestSummaryNamesWhatWouldShowPython(t *testing.T) {
	loop := unspool.Frame{Place: &unspool.Place{Function: "_PyEval_EvalFrameDefault"}}
	interpreted := unspool.Frame{Kind: unspool.Interpreted, Place: &unspool.Place{}}
	trampoline := unspool.Frame{Place: &unspool.Place{Function: "py::f:a.py"}}
	for _, c := range []struct {
		frames  []unspool.Frame
		format  capture.Format
		hasFlag bool
		want    string
	}{
		{[]unspool.Frame{loop}, capture.Core, false, ": --python"},
		{[]unspool.Frame{loop}, capture.PerfData, false, "unspool record --python"},
		{[]unspool.Frame{loop}, capture.Snapshot, false, "taken of a core or a process with --python"},
		{[]unspool.Frame{loop}, capture.Snapshot, true, ""}, // The library has warned.
		{[]unspool.Frame{loop}, capture.Core, true, ""},
		{[]unspool.Frame{interpreted, loop}, capture.Snapshot, false, ""},
		{[]unspool.Frame{loop, trampoline}, capture.PerfData, false, ""},
		{nil, capture.Core, false, ""},
	} {
		var hint pythonHint
		hint.add(&unspool.Stack{Frames: c.frames})
		if got := hint.line(c.format, c.hasFlag); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestPythonFlagWithoutAnInterpreterWarns(t *testing.T) {
	got := invoke(t, "", "stack", "-q", "--python", callsFixture(t).Core)
	if got.status != exitOK || !strings.Contains(got.stderr, "no CPython interpreter") || !strings.Contains(got.stdout, " in fault ") {
		t.Errorf("%+v", got)
	}
}
