package truth_test

import (
	"path/filepath"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
	"example.com/unspool/machine"
)

func TestAnalysisAgreesWithTablesOfLibc(t *testing.T) {
	// These are percentages of instructions. They leave a little room over the figures
	// in docs/accuracy.md, for other builds of glibc.
	limits := map[machine.Arch]struct{ declined, disagreed float64 }{
		machine.AMD64:   {0.03, 0.05},
		machine.ARM64:   {0.05, 0.01},
		machine.RISCV64: {0.30, 0.014},
	}
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			c, err := truth.CompareTables(testenv.File(t, filepath.Join(target.LibDir, "libc.so.6"), "libc6"), false)
			if err != nil {
				t.Fatal(err)
			}
			limit := limits[target.Arch]
			if c.Total() < 50_000 || c.Percent(c.Declined) > limit.declined || c.Percent(c.Disagreed) > limit.disagreed {
				t.Errorf("%d agreed, %d declined, %d disagreed", c.Agreed, c.Declined, c.Disagreed)
			}
		})
	}
}
