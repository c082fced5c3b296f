package main

import (
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

func TestRealRuntimes(t *testing.T) {
	testenv.Perf(t)
	for _, w := range runtimes {
		t.Run(w.name, func(t *testing.T) {
			if w.build != nil {
				testenv.Tool(t, w.build[0])
			} else {
				testenv.Tool(t, w.start[0])
			}
			t.Setenv("PERF_BUILDID_DIR", "") // so that newBench's is undone
			b, err := newBench(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			got, err := b.tallyStacks(w, 1)
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("%d samples end as %v; %d of %d frames are named; perf completes %d", got.samples, got.ends, got.named, got.frames, got.perfComplete)
			if got.samples < 100 || got.share() < 0.95 || got.named < got.frames*95/100 {
				t.Error("too few stacks are complete, or too few frames named")
			}
			for _, d := range got.different {
				t.Error(d)
			}
		})
	}
}
