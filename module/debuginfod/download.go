package debuginfod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/unspool/internal/elf/objfile"
)

// strideBytes is what a server must send within each Client.Timeout.
const strideBytes = 100 << 10

// A transient error may not happen again.
type transient struct{ error }

func (e transient) Unwrap() error { return e.error }

// failures are the errors of several servers, on one line.
type failures []error

func (f failures) Unwrap() []error { return f }
func (f failures) Error() string {
	return strings.ReplaceAll(errors.Join(f...).Error(), "\n", "; ")
}

// download puts req in the cache. The error is fs.ErrNotExist only if every
// server said so.
func (c *Client) download(ctx context.Context, cache *cache, req request) error {
	var failed failures
	servers := c.URLs
	for retries := cmp.Or(c.Retries, defaultRetries); len(servers) > 0; retries-- {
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
			case errors.As(err, new(transient)) && retries > 0:
				again = append(again, servers[i])
			case errors.Is(err, fs.ErrNotExist): // of a local file, so no miss
				failed = append(failed, errors.New(err.Error()))
			default:
				failed = append(failed, fmt.Errorf("%s: %w", redact(servers[i]), err))
			}
		}
		servers = again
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

// An exchange is one request to one server.
type exchange struct {
	server   int
	ctx      context.Context
	cancel   context.CancelCauseFunc
	response *http.Response
	err      error
}

func (x *exchange) close() {
	if x.response != nil {
		_ = x.response.Body.Close() // read-only
	}
	x.cancel(nil)
}

// broken explains an error of the connection.
func (x *exchange) broken(err error) error {
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // the caller names the server
	}
	return transient{err}
}

// watch cancels x unless stop is called within the timeout.
func (c *Client) watch(x *exchange) (stop func() bool) {
	timeout := cmp.Or(c.Timeout, defaultTimeout)
	if timeout < 0 {
		return func() bool { return true }
	}
	return time.AfterFunc(timeout, func() {
		x.cancel(tooSlow(fmt.Sprintf("stalled for the timeout of %v", timeout)))
	}).Stop
}

// ask sends the request and reads the answer up to its body.
func (c *Client) ask(ctx context.Context, server string, req request) *exchange {
	x := new(exchange)
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	defer c.watch(x)()

	get, err := http.NewRequestWithContext(x.ctx, http.MethodGet, artifactURL(server, req), nil)
	if err != nil {
		x.err = errors.New("not a valid URL")
		return x
	}
	get.Header.Set("User-Agent", "unspool")
	if limit := c.maxBytes(); limit > 0 {
		get.Header.Set("X-Debuginfod-Maxsize", strconv.FormatInt(limit, 10))
	}
	for key, values := range c.Header {
		get.Header[http.CanonicalHeaderKey(key)] = values
	}
	client := cmp.Or(c.HTTP, http.DefaultClient)
	if get.URL.Scheme == "file" {
		// A client of its own, so that no server can redirect to a local file.
		client = &http.Client{Transport: http.NewFileTransport(http.Dir("/"))}
	}
	if x.response, err = client.Do(get); err != nil {
		x.err = x.broken(err)
	} else {
		x.err = c.checkStatus(x.response)
	}
	return x
}

func (c *Client) checkStatus(r *http.Response) error {
	limit := c.maxBytes()
	switch code := r.StatusCode; {
	case code == http.StatusNotFound:
		return notFound("not found")
	case limit > 0 && (code == http.StatusNotAcceptable || code == http.StatusOK && announcedSize(r) > limit):
		return c.tooLarge()
	case code == http.StatusOK:
		return nil
	case code >= http.StatusInternalServerError:
		return transient{statusError(code)}
	default:
		return statusError(code)
	}
}

// statusError leaves out the server's own words, which may be anything.
func statusError(code int) error { return fmt.Errorf("HTTP status %d %s", code, http.StatusText(code)) }

func (c *Client) maxBytes() int64 { return cmp.Or(c.MaxBytes, defaultMaxBytes) }

func (c *Client) tooLarge() error {
	return fmt.Errorf("the file is over the size limit of %d bytes", c.maxBytes())
}

// announcedSize returns the size of the file, or 0 if the server does not say.
// X-Debuginfod-Size outlives compression on the way, and Content-Length does not.
func announcedSize(r *http.Response) int64 {
	if n, err := strconv.ParseInt(r.Header.Get("X-Debuginfod-Size"), 10, 64); err == nil && n > 0 {
		return n
	}
	return max(r.ContentLength, 0)
}

// receive copies the body of an answer to w.
func (c *Client) receive(w io.Writer, x *exchange, req request) error {
	total, limit := announcedSize(x.response), c.maxBytes()
	buf := make([]byte, strideBytes)
	for received := int64(0); ; {
		stop := c.watch(x)
		n, readErr := fill(buf, x.response.Body)
		stop()
		if received += int64(n); limit > 0 && received > limit {
			return c.tooLarge()
		}
		if _, err := w.Write(buf[:n]); err != nil {
			return err
		}
		c.report(x.ctx, req, received, total)
		ended := errors.Is(readErr, io.EOF)
		switch {
		case errors.Is(readErr, io.ErrUnexpectedEOF) || ended && received < total:
			return x.broken(fmt.Errorf("the answer was cut short after %d bytes", received))
		case ended:
			return nil
		case readErr != nil:
			return x.broken(readErr)
		}
	}
}

// fill is io.ReadFull, except that it tells a clean end from a broken one.
func fill(buf []byte, r io.Reader) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = r.Read(buf[n:])
		n += more
	}
	return n, err
}

func (c *Client) report(ctx context.Context, req request, received, total int64) {
	if c.Progress != nil {
		c.Progress(Progress{BuildID: req.id, Artifact: req.artifact, Bytes: received, Total: total, Module: objfile.ModulePath(ctx)})
	}
}

// artifactURL follows the web API of debuginfod(8). Like elfutils, it accepts a
// prefix that has no scheme or already ends in /buildid.
func artifactURL(server string, req request) string {
	server = strings.TrimSuffix(strings.TrimRight(withScheme(server), "/"), "/buildid")
	return server + "/buildid/" + req.name()
}

func withScheme(server string) string {
	if strings.Contains(server, "://") {
		return server
	}
	return "http://" + server
}

// redact keeps a password out of messages.
func redact(server string) string {
	u, err := url.Parse(withScheme(server))
	if err != nil {
		return server[strings.LastIndexByte(server, '@')+1:]
	}
	return u.Redacted()
}
