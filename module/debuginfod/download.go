package debuginfod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"example.com/unspool/internal/elf/objfile"
)

// download puts req in the cache. The error is fs.ErrNotExist only if every
// server said so.
func (c *Client) download(ctx context.Context, cache *cache, req request) error {
	var failed failures
	servers := c.URLs
	retriesLeft := cmp.Or(c.Retries, defaultRetries)
	for len(servers) > 0 {
		errs := c.askAll(ctx, cache, req, servers)
		if errs == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var again []string
		for i, err := range errs {
			switch {
			case errors.As(err, new(notFound)):
				// That is an answer and no failure.
			case errors.As(err, new(transient)) && retriesLeft > 0:
				again = append(again, servers[i])
			case errors.Is(err, fs.ErrNotExist):
				// A file of the cache has gone, which says nothing about the server.
				failed = append(failed, opaque(err))
			default:
				failed = append(failed, fmt.Errorf("%s: %w", redact(servers[i]), err))
			}
		}
		servers = again
		retriesLeft--
	}
	if failed == nil {
		return notFound("no server has it")
	}
	return failed
}

// askAll asks the servers at once and reads their answers as they come, until
// one is good. It returns nil then, and otherwise each server's error.
func (c *Client) askAll(ctx context.Context, cache *cache, req request, servers []string) []error {
	ctx, cancel := context.WithCancel(ctx)
	answers := make(chan *exchange, len(servers))
	for i, server := range servers {
		go func() {
			x := c.ask(ctx, server, req)
			x.server = i
			answers <- x
		}()
	}
	pending := len(servers)
	defer func() {
		// Stop the slower servers, and leave no goroutine or connection behind.
		cancel()
		for range pending {
			(<-answers).close()
		}
	}()

	c.report(ctx, req, 0, 0)
	errs := make([]error, len(servers))
	for pending > 0 {
		x := <-answers
		pending--
		if x.err == nil {
			x.err = cache.store(req, func(w io.Writer) error { return c.receive(w, x, req) })
		}
		x.close()
		if x.err == nil {
			return nil
		}
		errs[x.server] = x.err
	}
	return errs
}

// report tells c.Progress how far a download has come.
func (c *Client) report(ctx context.Context, req request, received, total int64) {
	if c.Progress != nil {
		c.Progress(Progress{
			BuildID:  req.id,
			Artifact: req.artifact,
			Bytes:    received,
			Total:    total,
			Module:   objfile.ModulePath(ctx),
		})
	}
}
