package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
)

func TestPrintsEachArchitectureFromAnyFolder(t *testing.T) {
	var want strings.Builder
	for _, target := range testenv.Targets {
		fmt.Fprintf(&want, "%v, thread 100\n", target.Arch)
		for _, f := range testbins.Get(t, target.Arch, "calls-gcc").Frames {
			fmt.Fprintf(&want, "  %#x %s", f.PC, f.Function)
			if f.File != "" {
				fmt.Fprintf(&want, " at %s:%d", f.File, f.Line)
			}
			if f.Inlined {
				want.WriteString(" (inlined)")
			}
			want.WriteString("\n")
		}
		want.WriteString("  end: complete (the thread's outermost frame was reached)\n")
	}
	t.Chdir(t.TempDir())
	var got strings.Builder
	if err := run(&got, nil); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.String(), got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
