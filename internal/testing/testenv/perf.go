package testenv

import (
	"path/filepath"
	"testing"
)

// Perf returns the path of perf, if that can record here.
func Perf(t testing.TB) string {
	t.Helper()
	perf, dir := Tool(t, "perf"), t.TempDir()
	probe := Command(t, dir, perf, "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock", "-o", filepath.Join(dir, "probe"), "true")
	if err := probe.Run(); err != nil {
		Missing(t, "the right to use perf_event_open")
	}
	return perf
}
