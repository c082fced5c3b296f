package debuginfod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// strideBytes is what a server must send within each Client.Timeout.
const strideBytes = 100 << 10

// An exchange is one request to one server.
type exchange struct {
	server   int // an index into the list that askAll was given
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

// connectionError explains a broken connection. If we broke it ourselves, the
// reason is the context's, and asking again would not help.
func (x *exchange) connectionError(err error) error {
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // the caller names the server
	}
	return transient{err}
}

// startWatchdog cancels x unless stop is called within the timeout.
func (c *Client) startWatchdog(x *exchange) (stop func() bool) {
	timeout := cmp.Or(c.Timeout, defaultTimeout)
	if timeout < 0 {
		return func() bool { return true }
	}
	timer := time.AfterFunc(timeout, func() {
		x.cancel(tooSlow(fmt.Sprintf("stalled for the timeout of %v", timeout)))
	})
	return timer.Stop
}

// ask sends the request and reads the answer up to its body.
func (c *Client) ask(ctx context.Context, server string, req request) *exchange {
	x := new(exchange)
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	stop := c.startWatchdog(x)
	defer stop()

	get, err := c.newRequest(x.ctx, artifactURL(server, req))
	if err != nil {
		x.err = err
		return x
	}
	x.response, err = c.clientFor(get.URL).Do(get)
	if err != nil {
		x.err = x.connectionError(err)
		return x
	}
	x.err = c.checkStatus(x.response)
	return x
}

func (c *Client) newRequest(ctx context.Context, address string) (*http.Request, error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("not a valid URL") // err quotes the URL, password and all
	}
	get.Header.Set("User-Agent", "unspool")
	if limit := c.maxBytes(); limit > 0 {
		get.Header.Set("X-Debuginfod-Maxsize", strconv.FormatInt(limit, 10))
	}
	for key, values := range c.Header {
		get.Header[http.CanonicalHeaderKey(key)] = values
	}
	return get, nil
}

// clientFor gives file URLs a client of their own, so that no server can redirect
// to a local file.
func (c *Client) clientFor(u *url.URL) *http.Client {
	if u.Scheme == "file" {
		return &http.Client{Transport: http.NewFileTransport(http.Dir("/"))}
	}
	return cmp.Or(c.HTTP, http.DefaultClient)
}

func (c *Client) checkStatus(r *http.Response) error {
	switch code := r.StatusCode; {
	case code == http.StatusOK:
		if c.isOverLimit(announcedSize(r)) {
			return c.tooLarge()
		}
		return nil
	case code == http.StatusNotFound:
		return notFound("not found")
	case code == http.StatusNotAcceptable && c.maxBytes() > 0:
		return c.tooLarge() // this is how a server answers X-Debuginfod-Maxsize
	case code >= http.StatusInternalServerError:
		return transient{statusError(code)}
	default:
		return statusError(code)
	}
}

// statusError leaves out the server's own words, which may be anything.
func statusError(code int) error { return fmt.Errorf("HTTP status %d %s", code, http.StatusText(code)) }

func (c *Client) maxBytes() int64 { return cmp.Or(c.MaxBytes, defaultMaxBytes) }

func (c *Client) isOverLimit(size int64) bool {
	limit := c.maxBytes()
	return limit > 0 && size > limit
}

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
	total := announcedSize(x.response)
	buf := make([]byte, strideBytes)
	var received int64
	for {
		stop := c.startWatchdog(x)
		n, readErr := fill(buf, x.response.Body)
		stop()
		received += int64(n)
		if c.isOverLimit(received) {
			return c.tooLarge()
		}
		if _, err := w.Write(buf[:n]); err != nil {
			return err
		}
		c.report(x.ctx, req, received, total)
		ended := errors.Is(readErr, io.EOF)
		cutShort := errors.Is(readErr, io.ErrUnexpectedEOF) || (ended && received < total)
		switch {
		case cutShort:
			return x.connectionError(fmt.Errorf("the answer was cut short after %d bytes", received))
		case ended:
			return nil
		case readErr != nil:
			return x.connectionError(readErr)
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
