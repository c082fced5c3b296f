package main

import (
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

const wholeStack = "_start;main;outer;middle;check;scale;fault"

func TestRun(t *testing.T) {
	for _, target := range testenv.Targets {
		var out strings.Builder
		if err := run(&out, testbins.Get(t, target.Arch, "calls-gcc").Snapshot); err != nil {
			t.Fatal(err)
		}
		if want := wholeStack + " 1\n"; out.String() != want {
			t.Errorf("%v: got %q, want %q", target.Arch, &out, want)
		}
	}
}

func TestLoopCountsWithoutAllocating(t *testing.T) {
	r, err := capture.Open(testbins.Get(t, machine.AMD64, "calls-gcc").Snapshot, module.NewStore(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	var out strings.Builder
	p, err := newProfile(&out)
	if err != nil {
		t.Fatal(err)
	}
	for sample, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		thread := sample.Thread
		if n := testing.AllocsPerRun(99, func() { _ = p.add(&thread) }); n != 0 { // and one to warm up
			t.Errorf("add allocates %v times", n)
		}
		thread.Stack, thread.Memory = machine.Bytes{}, nil
		_ = p.add(&thread)
	}
	if err := p.out.Close(); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); !strings.HasPrefix(got, "[") || !strings.HasSuffix(got, "];fault 1\n"+wholeStack+" 100\n") {
		t.Errorf("got:\n%s", got)
	}
}
