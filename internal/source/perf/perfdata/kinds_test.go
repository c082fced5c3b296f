package perfdata

import (
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/perftest"
)

func TestDeferredCallchainAfterALongSleep(t *testing.T) {
	e := &perftest.Event{Name: "e", Fields: perftest.TID | perftest.Time | perftest.Callchain}
	sleeper := func(tid int, cookie uint64) []byte {
		chain := []uint64{perftest.ContextKernel, 0xf0, perftest.ContextUserDeferred, cookie}
		return e.Sample(perftest.Sample{PID: tid, TID: tid, Time: uint64(tid), Callchain: chain})
	}
	rec := perftest.Recording{Events: []*perftest.Event{e}}
	rec.Add(sleeper(1, 71), sleeper(2, 72), sleeper(3, 73))
	// These overfill the queue. A callchain ends at the marker, which keeps their lines short.
	long := make([]uint64, 8000)
	long[0] = perftest.ContextUserDeferred
	const others = maxWindowWithoutRounds/(8000*wordSize) + 10
	for i := range uint64(others) {
		rec.Add(e.Sample(perftest.Sample{PID: 9, TID: 9, Time: 10 + i, Callchain: long}), perftest.Round())
	}
	rec.Add(e.Exit(9000, 2, 2), e.Deferred(9001, 71, 0x10, 0x20))

	got, err := read(rec.Pipe(), true)
	if err != nil || len(got.lines) != others+4 {
		t.Fatalf("got %d records: %v", len(got.lines), err)
	}
	want := []string{
		"*perfdata.Exit&{PID:2 TID:2}",
		"e 2/2 t=2 ip=0x0 period=1000 1:0xf0!",
		"e 1/1 t=1 ip=0x0 period=1000 1:0xf0! 2:0x10! 2:0x20",
		"e 3/3 t=3 ip=0x0 period=1000 1:0xf0!",
	}
	if last := got.lines[others:]; !slices.Equal(last, want) || !strings.Contains(got.warnings, "missing for 2 samples") {
		t.Errorf("got %q and warnings %q", last, got.warnings)
	}
}

func TestSIMDRegistersAreSteppedOver(t *testing.T) {
	sample := func(simd ...uint64) []byte {
		return stackEvent.Sample(perftest.Sample{Time: 1, Regs: []uint64{5}, SIMD: simd, Stack: []byte("stack")})
	}
	const want = `e 0/0 t=1 ip=0x0 period=0 regs=[5] stack="stack"`
	avx512 := append([]uint64{32, 8, 8, 1}, slices.Repeat([]uint64{16}, 32*8+8)...)
	rec := perftest.Recording{Events: []*perftest.Event{stackEvent}}
	rec.Add(sample(0, 0, 0, 0), sample(avx512...))
	inEveryForm(t, rec, want, want)

	rec.Records = [][]byte{sample(1<<32, 1<<32, 0, 0)}
	if got, _ := read(rec.File(), false); len(got.lines) > 0 || !strings.Contains(got.warnings, "1 damaged") {
		t.Errorf("sizes that overflow gave %+v", got)
	}
}
