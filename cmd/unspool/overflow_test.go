package main

import (
	"strings"
	"testing"
	"time"

	"example.com/unspool/internal/testenv"
)

// BenchmarkOverflowedStack prints the core of an overflowed 8 MiB stack, and
// reports the CPU time of the whole process. gdb only writes the core: its own
// backtrace of that stack takes minutes.
func BenchmarkOverflowedStack(b *testing.B) {
	dir, gdb, unspool := b.TempDir(), testenv.Tool(b, "gdb"), testenv.Unspool(b)
	testenv.Run(b, "testdata", testenv.Tool(b, "gcc"), "-O2", "-g", "-fno-optimize-sibling-calls", "-o", dir+"/prog", "overflow.c")
	testenv.Run(b, dir, "sh", "-c", `ulimit -s 8192 && "$0" -nx -batch -ex run -ex "gcore core" ./prog`, gdb)
	frames := strings.Count(testenv.Run(b, dir, unspool, "stack", "--format", "json", "core"), `"pc"`)
	if frames < 100_000 {
		b.Fatalf("the stack has only %d frames", frames)
	}
	for _, c := range []struct {
		name string
		argv []string
	}{
		{"text", []string{unspool, "stack", "core"}},
		{"json", []string{unspool, "stack", "--format", "json", "core"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cmd := testenv.Command(b, dir, c.argv...)
				if err := cmd.Run(); err != nil {
					b.Fatal(err)
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(frames), "frames")
		})
	}
}
