package unspool_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"example.com/unspool"
	"example.com/unspool/internal/testing/testenv"
)

// This is the continuous profiler of docs/library.md.

func profileForEver(ctx context.Context, pid int, interval time.Duration, upload func(pprof []byte)) error {
	var buffer bytes.Buffer
	begin := func(start time.Time) *unspool.Writer {
		buffer.Reset()
		w, _ := unspool.NewWriter(&buffer, unspool.Pprof, &unspool.WriterOptions{Counts: true, Start: start})
		return w
	}
	start := time.Now()
	w := begin(start)
	for stack, err := range unspool.Record(ctx, pid, nil) {
		if err != nil {
			return err
		}
		if err := w.Write(stack); err != nil {
			return err
		}
		if time.Since(start) < interval {
			continue
		}
		if err := w.Close(); err != nil {
			return err
		}
		upload(buffer.Bytes())
		start = time.Now()
		w = begin(start)
	}
	err := w.Close()
	upload(buffer.Bytes())
	return err
}

//go:noinline
func spinUntilDone(ctx context.Context) {
	for ctx.Err() == nil {
		continue
	}
}

func TestContinuousProfilerOfItsOwnProcess(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	go spinUntilDone(ctx)
	var starts []int64 // of the profiles that found the spinning
	err := profileForEver(ctx, os.Getpid(), 100*time.Millisecond, func(data []byte) {
		p, err := profile.ParseData(data)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(p.String(), "spinUntilDone") {
			starts = append(starts, p.TimeNanos)
		}
		if len(starts) == 2 {
			cancel()
		}
	})
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		testenv.Host(t)
		testenv.Missing(t, "the right to use perf_event_open")
	}
	if err != nil || len(starts) < 2 || starts[0] >= starts[1] {
		t.Errorf("the profiles start at %v; %v", starts, err)
	}
}
