package ptrace

import (
	"strings"
	"testing"
)

// Stop is tested on real processes in internal/testing/e2e. These are the refusals that
// depend on how a machine is set up.
func TestCauseNamesWhatIsMissing(t *testing.T) {
	mine := []string{"1000", "1000", "1000", "1000"}
	for want, c := range map[string]circumstances{
		"by process 42":     {tracer: "42", capable: true},
		"ptrace_scope is 3": {tracer: "0", yama: "3", capable: true},
		"seccomp":           {tracer: "0", yama: "1", capable: true},
		"belongs to user 0": {tracer: "0", owner: []string{"1000", "0", "0", "0"}, user: "1000", yama: "1"},
		"ptrace_scope is 1": {tracer: "0", owner: mine, user: "1000", yama: "1"},
		"not dumpable":      {tracer: "0", owner: mine, user: "1000", yama: "0"},
	} {
		if got := c.cause(); !strings.Contains(got, want) {
			t.Errorf("%+v gives %q, want %q in it", c, got, want)
		}
	}
}
