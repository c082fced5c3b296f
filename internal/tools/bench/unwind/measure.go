//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/internal/tools/bench/driver"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// These have the values that testdata/peers.c uses.
const (
	warmPasses = 5
	hotBatch   = 16
	cacheLine  = 64
	maxFrames  = 1 << 16
)

// A worker unwinds samples on one goroutine.
type worker struct {
	u                *unwind.Unwinder
	buffer           []unwind.Frame
	cursor           unwind.Cursor
	frames, checksum uint64
	touched          byte // keeps the compiler from dropping the reads of hotPass
}

// measure prints a result for unspool, measured as the peers measure themselves.
func measure(path, profile string) error {
	r, err := capture.Open(path, module.NewStore(nil), nil)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	var threads []unwind.Thread
	for s, err := range r.Samples() {
		if err != nil {
			return err
		}
		threads = append(threads, s.Clone().Thread)
	}
	w := worker{buffer: make([]unwind.Frame, maxFrames)}
	runtime.GC()
	runtime.LockOSThread()

	// The cold pass allocates, so the collector's threads count too.
	cold := driver.ProcessTime(func() {
		w.u = unwind.New(nil)
		w.sum(threads)
	})
	frames, checksum := float64(w.frames), w.checksum
	allocations := testing.AllocsPerRun(1, func() {
		w.sum(threads)
		w.step(threads)
	})

	warm, hot, cursor := math.Inf(1), math.Inf(1), math.Inf(1)
	for range warmPasses {
		warm = min(warm, driver.ThreadTime(func() { w.sum(threads) }))
		hot = min(hot, w.hotPass(threads, w.unwind))
		cursor = min(cursor, w.hotPass(threads, w.step))
	}
	fmt.Printf("%s frames=%.0f cold_ns_per_frame=%.1f warm_ns_per_frame=%.1f hot_ns_per_frame=%.1f checksum=%016x allocations=%.0f scaling=%.2f cursor_ns_per_frame=%.1f\n",
		ours, frames, cold/frames, warm/frames, hot/frames, checksum, allocations, scaling(w.u, threads), cursor/frames)
	if profile != "" {
		return w.profile(profile, threads)
	}
	return nil
}

func (w *worker) sum(threads []unwind.Thread) {
	for i := range threads {
		frames, _ := w.u.Append(w.buffer[:0], &threads[i])
		w.frames += uint64(len(frames))
		for _, f := range frames {
			w.checksum += f.PC
		}
	}
}

func (w *worker) unwind(threads []unwind.Thread) {
	for i := range threads {
		w.u.Append(w.buffer[:0], &threads[i])
	}
}

func (w *worker) step(threads []unwind.Thread) {
	c := &w.cursor
	for i := range threads {
		for c.Reset(w.u, &threads[i]); c.Next(); {
			w.checksum += c.Frame().PC
		}
	}
}

// hotPass reads each few stacks into the CPU's cache, as if they had just been
// copied, and times only the unwinding.
func (w *worker) hotPass(threads []unwind.Thread, unwindAll func([]unwind.Thread)) (elapsed float64) {
	for batch := range slices.Chunk(threads, hotBatch) {
		for i := range batch {
			for at, stack := 0, batch[i].Stack.Data; at < len(stack); at += cacheLine {
				w.touched += stack[at]
			}
		}
		elapsed += driver.ThreadTime(func() { unwindAll(batch) })
	}
	return elapsed
}

// repeat unwinds each batch many times over, which keeps it hot.
func (w *worker) repeat(threads []unwind.Thread) {
	for batch := range slices.Chunk(threads, hotBatch) {
		for range 50 {
			w.unwind(batch)
		}
	}
}

// scaling returns the throughput of two goroutines that share u, over that of
// one, by the wall clock.
func scaling(u *unwind.Unwinder, threads []unwind.Thread) float64 {
	fastest := func(goroutines int) float64 {
		best := math.Inf(1)
		for range warmPasses {
			var wg sync.WaitGroup
			start := time.Now()
			for range goroutines {
				wg.Go(func() { (&worker{u: u, buffer: make([]unwind.Frame, 1024)}).repeat(threads) })
			}
			wg.Wait()
			best = min(best, time.Since(start).Seconds())
		}
		return best
	}
	return 2 * fastest(1) / fastest(2)
}

func (w *worker) profile(path string, threads []unwind.Thread) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return err
	}
	for range 30 {
		w.repeat(threads)
	}
	pprof.StopCPUProfile()
	return f.Close()
}
