// Package debuginfod downloads executables and debug files by build ID.
//
// It is the only package of unspool that uses the network, and only when
// [module.Module.Fetch] or [Client.Fetch] is called. There is no default
// server: a request tells a server which program you are looking at.
//
// [FromEnv] follows the conventions of elfutils, so one setting and one cache
// serve gdb, perf and unspool alike. A file enters the cache whole or not at
// all, and only if it has the build ID that was asked for.
package debuginfod

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"example.com/unspool/module"
)

const (
	defaultTimeout  = 90 * time.Second
	defaultMaxBytes = 16 << 30
	defaultRetries  = 2
)

// A Client is a [module.Fetcher]. It is safe for concurrent use. Its fields must
// not change after its first use, and it must not be copied.
type Client struct {
	// URLs are the servers' prefixes: http, https or file. All are asked at
	// once, and the first to answer is read first.
	URLs []string
	// CacheDir is where files are kept. "" means the one that elfutils uses.
	CacheDir string
	// MaxBytes is the size of the largest file to accept. 0 means 16 GiB and
	// a negative value, such as [module.NoLimit], means no limit.
	MaxBytes int64
	// Timeout is how long a server may take over each 100 KiB. 0 means 90
	// seconds and a negative value means no limit.
	Timeout time.Duration
	// MaxTime bounds a whole Fetch, if positive.
	MaxTime time.Duration
	// Retries is how often to ask again after a broken connection or a server
	// error. 0 means twice and a negative value means never.
	Retries int
	// Header is added to each request.
	Header http.Header
	// HTTP makes the requests. nil means [http.DefaultClient].
	HTTP *http.Client
	// Progress, if set, is called by Fetch's goroutine while it downloads.
	Progress func(Progress)

	envErr error    // what FromEnv could not read
	signed []string // the servers that FromEnv left out

	mu       sync.Mutex
	inFlight map[request]chan struct{} // closed when that Fetch returns
}

var _ module.Fetcher = (*Client)(nil)

// Progress is the state of one download.
type Progress struct {
	BuildID  module.BuildID
	Artifact module.Artifact
	Bytes    int64 // received so far: 0 while the servers are being asked
	Total    int64 // 0 if unknown
	// Module is the path of the module that the download is for, as its
	// [module.Ref] gives it. It is empty unless [module.Module.Fetch] started the
	// download. It may come from a capture, so clean it before you print it.
	Module string
}

// Fetch returns the path of a file in the cache, downloading it if need be.
//
// The error is [fs.ErrNotExist] only if no server has the file, which the cache
// then remembers for a while, or if there are no servers. It is
// [module.ErrMismatch] if a server sent a file with another build ID.
func (c *Client) Fetch(ctx context.Context, id module.BuildID, a module.Artifact) (string, error) {
	req := request{id: module.BuildID(strings.ToLower(string(id))), artifact: a}
	if err := req.check(); err != nil {
		return "", fmt.Errorf("debuginfod: %w", err)
	}
	path, err := c.fetch(ctx, req)
	if err != nil {
		return "", fmt.Errorf("debuginfod: %s of %s: %w", req.artifact, req.id, err)
	}
	return path, nil
}

func (c *Client) fetch(ctx context.Context, req request) (string, error) {
	if len(c.URLs) == 0 && len(c.signed) == 0 {
		return "", notFound("no server is configured")
	}
	if c.envErr != nil {
		return "", c.envErr
	}
	if c.MaxTime > 0 {
		cause := tooSlow(fmt.Sprintf("not done within the time limit of %v", c.MaxTime))
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.MaxTime, cause)
		defer cancel()
	}
	if err := c.takeTurn(ctx, req); err != nil {
		return "", err
	}
	defer c.endTurn(req)

	cache, err := openCache(c.CacheDir)
	if err != nil {
		return "", fmt.Errorf("opening the cache: %w", opaque(err))
	}
	defer cache.close()
	switch cache.lookup(req) {
	case present:
		return cache.path(req), nil
	case missing:
		return "", notFound("no server had it when last asked")
	}
	cache.cleanIfDue()
	if err := c.download(ctx, cache, req); err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if len(c.signed) > 0 {
			// A recorded miss would keep elfutils from asking those servers.
			return "", notFound("no server has it, except perhaps those after ima:enforcing, which were not asked")
		}
		cache.rememberMiss(req)
		return "", err
	}
	return cache.path(req), nil
}

// takeTurn waits until no other goroutine is fetching req, so that all but the
// first find it in the cache. Unless it fails, the caller must call endTurn.
func (c *Client) takeTurn(ctx context.Context, req request) error {
	for ctx.Err() == nil {
		otherDone, taken := c.tryTurn(req)
		if taken {
			return nil
		}
		select {
		case <-otherDone:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// tryTurn takes the turn for req, or returns a channel that is closed when the
// goroutine that has it is done.
func (c *Client) tryTurn(req request) (otherDone <-chan struct{}, taken bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done, busy := c.inFlight[req]; busy {
		return done, false
	}
	if c.inFlight == nil {
		c.inFlight = make(map[request]chan struct{})
	}
	c.inFlight[req] = make(chan struct{})
	return nil, true
}

func (c *Client) endTurn(req request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.inFlight[req])
	delete(c.inFlight, req)
}
