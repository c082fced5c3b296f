package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/module"
	"example.com/unspool/module/debuginfod"
)

const (
	// maxFetchFailures in a row end the fetching, so that a server that is down
	// does not cost its timeout for every module.
	maxFetchFailures = 3

	fetchRedraw = 100 * time.Millisecond
)

// A fetcher downloads what modules lack from the servers in DEBUGINFOD_URLS.
// It is safe for concurrent use.
type fetcher struct {
	env    *environment
	client *debuginfod.Client // nil if there are no servers

	mu       sync.Mutex
	tried    map[*module.Module]bool
	failures int
	subject  string    // the module being fetched
	drawn    time.Time // when its progress was last shown, or zero
}

func newFetcher(env *environment) *fetcher {
	f := &fetcher{env: env, tried: map[*module.Module]bool{}}
	if client := debuginfod.FromEnv(); len(client.URLs) > 0 {
		f.client = client
		if isTerminal(env.stderr) || os.Getenv("DEBUGINFOD_PROGRESS") != "" {
			client.Progress = f.draw
		}
	}
	return f
}

// ensure fetches m's missing files the first time that it is given m, which may
// be nil. A failure is a warning, unless the servers merely lack the file.
func (f *fetcher) ensure(m *module.Module) {
	if f.client == nil || m == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tried[m] || f.failures == maxFetchFailures {
		return
	}
	f.tried[m] = true
	f.subject = textio.Clean(filepath.Base(bridge.HandleOf(m).Ref().Path))

	asked := recordingFetcher{Fetcher: f.client}
	err := interruptible(func(ctx context.Context) error {
		defer f.erase()
		return m.Fetch(ctx, &asked)
	})
	switch {
	case !asked.called: // the module's own faults are reported where it is used
	case err == nil || errors.Is(err, fs.ErrNotExist):
		f.failures = 0
	default:
		f.env.warnf("%s", textio.Clean(err.Error()))
		if f.failures++; f.failures == maxFetchFailures {
			f.env.warnf("debuginfod: giving up after %d failures in a row", maxFetchFailures)
		}
	}
}

type recordingFetcher struct {
	module.Fetcher
	called bool
}

func (r *recordingFetcher) Fetch(ctx context.Context, id module.BuildID, a module.Artifact) (string, error) {
	r.called = true
	return r.Fetcher.Fetch(ctx, id, a)
}

// draw rewrites one line on a terminal. Elsewhere it adds a line each second.
func (f *fetcher) draw(p debuginfod.Progress) {
	format, interval := "unspool: %s\n", time.Second
	if isTerminal(f.env.stderr) {
		format, interval = "\r%.79s\x1b[K", fetchRedraw
	}
	finished := p.Total > 0 && p.Bytes == p.Total
	if time.Since(f.drawn) < interval && !finished {
		return
	}
	f.drawn = time.Now()
	const mib = 1 << 20
	state := "asking"
	if p.Total > 0 {
		state = fmt.Sprintf("%d%% of %.1f MiB", 100*p.Bytes/p.Total, float64(p.Total)/mib)
	} else if p.Bytes > 0 {
		state = fmt.Sprintf("%.1f MiB", float64(p.Bytes)/mib)
	}
	fmt.Fprintf(f.env.stderr, format, fmt.Sprintf("fetching %s of %s: %s", p.Artifact, f.subject, state))
}

func (f *fetcher) erase() {
	if !f.drawn.IsZero() && isTerminal(f.env.stderr) {
		fmt.Fprint(f.env.stderr, "\r\x1b[K")
	}
	f.drawn = time.Time{}
}
