package main

import (
	"context"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/module"
)

// newPreparer returns a function that downloads what a module lacks, for the
// commands that have no Tracer to do it. It calls before ahead of each download.
func newPreparer(env *environment, before func()) func(*module.Module) {
	fetcher := newFetcher(env, before)
	if fetcher == nil {
		return nil
	}
	downloader := &stacks.Downloader{Fetcher: fetcher, Warn: env.warn}
	return func(m *module.Module) { downloader.Prepare(context.Background(), m) }
}
