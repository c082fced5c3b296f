package truth_test

import (
	"path/filepath"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
)

func TestAnalysisAgreesWithTablesOfLibc(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			c, err := truth.CompareTables(testenv.File(t, filepath.Join(target.LibDir, "libc.so.6"), "libc6"), false)
			if err != nil {
				t.Fatal(err)
			}
			if c.Total() < 50_000 || c.Percent(c.Agreed) < 99.5 || c.Percent(c.Disagreed) >= 0.1 {
				t.Errorf("%d agreed, %d declined, %d disagreed", c.Agreed, c.Declined, c.Disagreed)
			}
		})
	}
}
