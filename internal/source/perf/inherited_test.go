package perf_test

import (
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
)

// forkRecording has process 7 fork process 8 at time 15, and then samples both at
// three addresses of generated code.
func forkRecording() []byte {
	e := &perftest.Event{Fields: perftest.FramePointer, Monotonic: true}
	rec := jitRecording(e)
	rec.Add(e.Fork(15, 8, 8, 7))
	for _, pid := range []int{8, 7} {
		rec.Add(e.Sample(perftest.Sample{Time: 50, PID: pid, TID: pid, Callchain: []uint64{perftest.ContextUser, 0x1008, 0x1108, 0x1208}}))
	}
	return rec.File()
}

func TestJitDumpAcrossFork(t *testing.T) {
	root := t.TempDir()
	capturetest.PutFile(t, root+"/tmp/jit-7.dump", perftest.NewDump(0, 0).
		Load(10, 0x1000, 1, "before", jitTestCode).
		Load(20, 0x1100, 2, "parent's", jitTestCode).
		LoadBy(8, 30, 0x1200, 2, "child's", jitTestCode))
	readPerf(t, forkRecording(), capture.Options{Root: root}).check(t, "", "before ? child's", "before parent's ?")
}

func TestPerfMapAcrossFork(t *testing.T) {
	root := t.TempDir()
	capturetest.PutFile(t, root+"/tmp/jit-7.dump", perftest.NewDump(0, 0))
	capturetest.PutFile(t, root+"/tmp/perf-7.map", []byte("1000 20 before\n1100 20 parent's\n"))
	capturetest.PutFile(t, root+"/tmp/perf-8.map", []byte("1100 20 child's\n1200 20 more\n"))
	readPerf(t, forkRecording(), capture.Options{Root: root}).check(t, "", "before child's more", "before parent's ?")
}

func TestDamagedPerfMapGivesAWarning(t *testing.T) {
	for warning, line := range map[string]string{
		"perf-7.map: a line is longer than the limit": "1 1 " + strings.Repeat("x", 1<<20),
		"perf-7.map: line 1: want START SIZE NAME":    "nonsense",
	} {
		root := t.TempDir()
		capturetest.PutFile(t, root+"/tmp/jit-7.dump", perftest.NewDump(0, 0))
		capturetest.PutFile(t, root+"/tmp/perf-7.map", []byte(line+"\n1000 20 later\n"))
		readPerf(t, forkRecording(), capture.Options{Root: root}).check(t, warning, "later ? ?", "later ? ?")
	}
}
