package unspool

import (
	"errors"
	"iter"
	"runtime"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// profileOf yields n samples of the fixture's crash, numbered by their weights. All
// but each crashEvery'th are a profiler's. Like a Reader, it reuses their memory.
func profileOf(t *testing.T, path string, n, crashEvery int, after func(i int) error) iter.Seq2[*capture.Sample, error] {
	previous := runtime.GOMAXPROCS(2)
	t.Cleanup(func() { runtime.GOMAXPROCS(previous) })
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	r, err := capture.Open(path, store, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	var s *capture.Sample
	for first, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		s = first.Clone()
	}
	stack := slices.Clone(s.Thread.Stack.Data)
	return func(yield func(*capture.Sample, error) bool) {
		for i := range n {
			s.Event, s.Signal, s.Weight = "cycles", 0, uint64(i)
			if i%crashEvery == crashEvery-1 {
				s.Signal = 11
			}
			copy(s.Thread.Stack.Data, stack)
			if !yield(s, nil) {
				return
			}
			clear(s.Thread.Stack.Data)
			if err := after(i); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

func goOn(int) error { return nil }

// inOrder checks that each stack is the fixture's and comes next, and counts them.
func inOrder(t *testing.T, f testbins.Fixture, count *int) func(*Stack) error {
	return func(s *Stack) error {
		same := slices.EqualFunc(s.Frames, f.Frames, func(got Frame, want testbins.Frame) bool { return got.Function == want.Function })
		if !same || s.Weight != uint64(*count) {
			t.Errorf("stack %d is %v", *count, s)
			return errors.New("out of order")
		}
		*count++
		return nil
	}
}

func TestTraceEachKeepsTheOrder(t *testing.T) {
	const n = 20_000 // more than may be queued
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	for _, crashEvery := range []int{1, 300, 2 * n} {
		count := 0
		err := NewTracer(nil).TraceEach(t.Context(), profileOf(t, f.Snapshot, n, crashEvery, goOn), inOrder(t, f, &count))
		if err != nil || count != n {
			t.Errorf("a crash every %d: %d stacks, %v", crashEvery, count, err)
		}
	}
}

func TestTraceEachFetchesBeforeAStackIsFinal(t *testing.T) {
	f, count := testbins.Get(t, machine.AMD64, "calls-gcc"), 0
	tracer := NewTracer(&Options{Fetcher: oneFile(f.Program)})
	if err := tracer.TraceEach(t.Context(), profileOf(t, copyOf(t, f, 1), 10, 100, goOn), inOrder(t, f, &count)); err != nil || count != 10 {
		t.Errorf("%d stacks, %v", count, err)
	}
}

func TestTraceEachUsesTheStacksBeforeDamage(t *testing.T) {
	f, count, damage := testbins.Get(t, machine.AMD64, "calls-gcc"), 0, errors.New("damage")
	samples := profileOf(t, f.Snapshot, 1000, 2000, func(i int) error {
		if i == 499 {
			return damage
		}
		return nil
	})
	if err := NewTracer(nil).TraceEach(t.Context(), samples, inOrder(t, f, &count)); !errors.Is(err, damage) || count != 500 {
		t.Errorf("%d stacks, %v", count, err)
	}
}

func TestTraceEachStopsReadingWhenUseFails(t *testing.T) {
	const n = 1 << 20
	read, used, full := 0, 0, errors.New("full")
	samples := profileOf(t, testbins.Get(t, machine.AMD64, "calls-gcc").Snapshot, n, 2*n, func(int) error {
		read++
		return nil
	})
	err := NewTracer(nil).TraceEach(t.Context(), samples, func(*Stack) error {
		used++
		return full
	})
	if !errors.Is(err, full) || used != 1 || read == n {
		t.Errorf("%d read, %d used, %v", read, used, err)
	}
}

func TestTraceEachEndsAsUseDoes(t *testing.T) {
	snapshot := testbins.Get(t, machine.AMD64, "calls-gcc").Snapshot
	for want, leave := range map[any]func(){"broken": func() { panic("broken") }, nil: runtime.Goexit} {
		samples, recovered := profileOf(t, snapshot, 5, 100, goOn), make(chan any)
		go func() {
			defer func() { recovered <- recover() }()
			err := NewTracer(nil).TraceEach(t.Context(), samples, func(*Stack) error {
				leave()
				return nil
			})
			t.Errorf("it returned %v", err)
		}()
		if got := <-recovered; got != want {
			t.Errorf("recovered %v, want %v", got, want)
		}
	}
}

// On a quiet pipe the next sample may be long in coming. Here it comes only once the
// last has been used, so holding that back would hang.
func TestTraceEachHoldsNoStackBack(t *testing.T) {
	used, count := make(chan struct{}, 1), 0
	samples := profileOf(t, testbins.Get(t, machine.AMD64, "calls-gcc").Snapshot, 5, 100, func(int) error {
		<-used
		return nil
	})
	err := NewTracer(nil).TraceEach(t.Context(), samples, func(*Stack) error {
		count++
		used <- struct{}{}
		return nil
	})
	if err != nil || count != 5 {
		t.Errorf("%d stacks, %v", count, err)
	}
}
