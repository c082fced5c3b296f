package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"example.com/unspool"
	"example.com/unspool/module"
	"example.com/unspool/module/debuginfod"
)

// A fetcher downloads from the servers in DEBUGINFOD_URLS, shows its progress,
// and removes its partial file if the command is interrupted.
type fetcher struct {
	env    *environment
	client *debuginfod.Client
	before func()    // makes room on the terminal
	drawn  time.Time // when progress was last shown, or zero
	warned bool      // the user has been told of the servers that are left out
}

// newFetcher returns nil if there are no servers.
func newFetcher(env *environment, before func()) module.Fetcher {
	f := &fetcher{env: env, client: debuginfod.FromEnv(), before: before}
	if len(f.client.URLs) == 0 && f.client.Skipped() == nil {
		return nil
	}
	if isTerminal(env.stderr) || os.Getenv("DEBUGINFOD_PROGRESS") != "" {
		f.client.Progress = f.draw
	}
	return f
}

func (f *fetcher) Fetch(ctx context.Context, id module.BuildID, a module.Artifact) (path string, err error) {
	f.before()
	err = interruptible(ctx, func(ctx context.Context) error {
		defer f.erase()
		path, err = f.client.Fetch(ctx, id, a)
		return err
	})
	if skipped := f.client.Skipped(); err != nil && skipped != nil && !f.warned {
		f.warned = true
		f.env.warn(skipped)
	}
	return path, err
}

// draw rewrites one line on a terminal. Elsewhere it adds a line each second.
func (f *fetcher) draw(p debuginfod.Progress) {
	format, interval := "unspool: %s\n", time.Second
	if isTerminal(f.env.stderr) {
		format, interval = "\r%.79s\x1b[K", progressInterval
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
	name := unspool.Escape(filepath.Base(p.Module))
	fmt.Fprintf(f.env.stderr, format, fmt.Sprintf("fetching %s of %s: %s", p.Artifact, name, state))
}

func (f *fetcher) erase() {
	if !f.drawn.IsZero() && isTerminal(f.env.stderr) {
		fmt.Fprint(f.env.stderr, "\r\x1b[K")
	}
	f.drawn = time.Time{}
}
