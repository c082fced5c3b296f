package truth_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
)

// An epilogue that clang has outlined returns with its caller's frame popped, and
// so outside the sample.
var mayTruncate = map[string]int{"riscv64-outlined": 1}

// Every instruction that the fixtures run must give the true stack, and prove it
// complete, however little of the program is left.
func TestEveryInstruction(t *testing.T) {
	dir := filepath.Join(testenv.Root(t), "internal", "testbins", "steps", "data")
	paths, err := filepath.Glob(filepath.Join(dir, "*"+truth.Suffix))
	if err != nil || len(paths) != 12 {
		t.Fatalf("found %d recordings (%v), want 12", len(paths), err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), truth.Suffix)
		t.Run(name, func(t *testing.T) {
			r, err := truth.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			for v := range truth.NumVariants {
				score, err := truth.Grade(r, dir, v)
				if err != nil {
					t.Fatalf("%v: %v", v, err)
				}
				unproven := score.Unproven != 0 && v != truth.NoFile
				if score.Exact < 400 || score.Wrong != 0 || score.Truncated > mayTruncate[name] || unproven {
					t.Errorf("%v: %v\n%v", v, score, score.Misses)
				}
			}
		})
	}
}
