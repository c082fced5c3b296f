package stacks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"example.com/unspool/module"
)

// After maxFetchFailures in a row nothing is fetched for fetchPause, so that a
// server that is down does not cost its timeout for every module.
const (
	maxFetchFailures = 3
	fetchPause       = 10 * time.Minute
)

// A Downloader fetches the files that modules lack. It is for one goroutine.
type Downloader struct {
	Fetcher module.Fetcher
	// Warn, if set, is told of each failure. That the servers merely lack a
	// file is none.
	Warn func(error)

	failures    int // in a row
	pausedUntil time.Time
}

// Prepare fetches what m lacks. It is not done, and should be called again later,
// if ctx ended or if fetching is paused.
func (d *Downloader) Prepare(ctx context.Context, m *module.Module) (done bool) {
	if ctx.Err() != nil || time.Now().Before(d.pausedUntil) {
		return false
	}
	watched := watchedFetcher{Fetcher: d.Fetcher}
	err := m.Fetch(ctx, &watched)
	switch {
	case !watched.called:
		// The module lacks nothing, or has a fault that is reported where it is used.
	case err == nil || errors.Is(err, fs.ErrNotExist):
		d.failures = 0
	case ctx.Err() != nil:
		return false
	default:
		d.countFailure(err)
	}
	return true
}

func (d *Downloader) countFailure(err error) {
	d.warn(err)
	d.failures++
	if d.failures == maxFetchFailures {
		d.warn(fmt.Errorf("debuginfod: giving up after %d failures in a row", maxFetchFailures))
		d.failures = 0
		d.pausedUntil = time.Now().Add(fetchPause)
	}
}

func (d *Downloader) warn(err error) {
	if d.Warn != nil {
		d.Warn(err)
	}
}

// A watchedFetcher tells an error of the server from one of the module itself.
type watchedFetcher struct {
	module.Fetcher
	called bool
}

func (w *watchedFetcher) Fetch(ctx context.Context, id module.BuildID, a module.Artifact) (string, error) {
	w.called = true
	return w.Fetcher.Fetch(ctx, id, a)
}
