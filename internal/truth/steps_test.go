package truth_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/testenv"
	"example.com/unspool/internal/truth"
)

// Every instruction that the fixtures run must give the true stack, and prove it
// complete, however little of the program is left.
func TestEveryInstruction(t *testing.T) {
	dir := filepath.Join(testenv.Root(t), "internal", "testbins", "steps", "data")
	paths, err := filepath.Glob(filepath.Join(dir, "*"+truth.Suffix))
	if err != nil || len(paths) != 9 {
		t.Fatalf("found %d recordings (%v), want 9", len(paths), err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), truth.Suffix), func(t *testing.T) {
			r, err := truth.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			for v := range truth.NumVariants {
				score, err := truth.Grade(r, dir, v)
				if err != nil {
					t.Fatalf("%v: %v", v, err)
				}
				if score.Exact < 400 || score.Exact != score.Total() || score.Unproven != 0 && v != truth.NoFile {
					t.Errorf("%v: %v\n%v", v, score, score.Misses)
				}
			}
		})
	}
}
