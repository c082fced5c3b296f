package debuginfod

import (
	"compress/gzip"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/unspool/module"
)

const debugName = string(wantedID) + "/debuginfo"

func TestFetchOnce(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix/buildid/"+debugName || r.Header.Get("Authorization") != "Bearer x" {
			t.Errorf("request for %s with %v", r.URL, r.Header)
		}
		w.Header().Set("X-Debuginfod-Size", strconv.Itoa(len(debugFile)))
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = z.Write(debugFile)
		_ = z.Close()
	})
	c := newClient(t)
	c.URLs, c.Header = []string{strings.TrimPrefix(s.url, "http://") + "/prefix/buildid/"}, http.Header{"authorization": {"Bearer x"}}
	var progress []Progress
	c.Progress = func(p Progress) { progress = append(progress, p) }

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { wantFetched(t, c) })
	}
	wg.Wait()
	s.wantRequests(t, 1)
	wantFiles(t, c.CacheDir, debugName)
	size := int64(len(debugFile))
	if len(progress) < 4 || progress[0].Bytes != 0 || progress[len(progress)-1] != (Progress{BuildID: wantedID, Artifact: module.DebugInfo, Bytes: size, Total: size}) {
		t.Errorf("progress = %v", progress)
	}
}

func TestBadAnswers(t *testing.T) {
	announcing := func(key string, body []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(key, strconv.Itoa(len(debugFile)))
			sending(body)(w, r)
		}
	}
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(debugFile)
		}
	}
	trickle := func(w http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			_, _ = w.Write([]byte{0})
			_ = http.NewResponseController(w).Flush()
		}
	}
	impatient := func(c *Client) { c.Timeout = 100 * time.Millisecond }
	small := func(c *Client) { c.MaxBytes = int64(len(debugFile)) - 1 }
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		setup   func(*Client)
		want    string
		is      error
	}{
		"another build":     {sending(elfFile(otherID, module.DebugInfo)), nil, string(otherID), module.ErrMismatch},
		"the executable":    {sending(elfFile(wantedID, module.Executable)), nil, "neither symbols nor debug", nil},
		"a web page":        {sending([]byte("<html>Sign in</html>")), nil, "not an ELF file", nil},
		"empty":             {sending(nil), nil, "empty", nil},
		"cut, with length":  {announcing("Content-Length", debugFile[:1000]), nil, "cut short after 1000 bytes", nil},
		"cut, with size":    {announcing("X-Debuginfod-Size", debugFile[:1000]), nil, "cut short after 1000 bytes", nil},
		"cut, unannounced":  {sending(debugFile[:len(debugFile)-1]), nil, "cut short", nil},
		"silent":            {stallingAfter(0), impatient, "timeout of 100ms", context.DeadlineExceeded},
		"stalls half way":   {stallingAfter(2 * strideBytes), impatient, "timeout of 100ms", context.DeadlineExceeded},
		"trickles":          {trickle, impatient, "timeout of 100ms", context.DeadlineExceeded},
		"over time":         {trickle, func(c *Client) { c.MaxTime = 100 * time.Millisecond }, "time limit of 100ms", context.DeadlineExceeded},
		"announced too big": {announcing("Content-Length", nil), small, "size limit", nil},
		"refused as big":    {status(http.StatusNotAcceptable), small, "size limit", nil},
		"endless":           {endless, small, "size limit", nil},
		"server error":      {status(http.StatusServiceUnavailable), nil, "503", nil},
		"forbidden":         {status(http.StatusForbidden), nil, "403", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The other server's 404 must not turn a failure into a miss.
			client := newClient(t, serve(t, c.handler), serve(t, http.NotFound))
			if c.setup != nil {
				c.setup(client)
			}
			_, err := client.Fetch(t.Context(), wantedID, module.DebugInfo)
			if err == nil || errors.Is(err, fs.ErrNotExist) || c.is != nil && !errors.Is(err, c.is) ||
				!strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), string(wantedID)) {
				t.Errorf("error = %v, want %q", err, c.want)
			}
			wantFiles(t, client.CacheDir)
		})
	}
}

func TestDebugFileIsNoExecutable(t *testing.T) {
	_, err := newClient(t, serve(t, sending(debugFile))).Fetch(t.Context(), wantedID, module.Executable)
	if err == nil || !strings.Contains(err.Error(), "no code") {
		t.Errorf("error = %v", err)
	}
}

func TestGoodServerAmongBad(t *testing.T) {
	refused := make(chan struct{})
	wrong := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sending(elfFile(otherID, module.DebugInfo))(w, r)
		close(refused)
	})
	good := serve(t, func(w http.ResponseWriter, r *http.Request) {
		<-refused
		sending(debugFile)(w, r)
	})
	c := newClient(t, serve(t, stallingAfter(0)), serve(t, http.NotFound), wrong, good)
	c.Timeout = -1
	wantFetched(t, c)
	wantFiles(t, c.CacheDir, debugName)
}

func TestRetries(t *testing.T) {
	var calls atomic.Int32
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) <= 3 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		sending(debugFile)(w, r)
	})
	once := newClient(t, s)
	once.URLs, once.Retries = []string{strings.Replace(s.url, "://", "://user:secret@", 1)}, -1
	if _, err := once.Fetch(t.Context(), wantedID, module.DebugInfo); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("error = %v, want one without the password", err)
	}
	s.wantRequests(t, 1)
	wantFetched(t, newClient(t, s))
	s.wantRequests(t, 4)
}

func TestCancelLeavesNothing(t *testing.T) {
	c := newClient(t, serve(t, stallingAfter(2*strideBytes)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Progress = func(p Progress) {
		if p.Bytes > 0 {
			cancel()
		}
	}
	if _, err := c.Fetch(ctx, wantedID, module.DebugInfo); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v", err)
	}
	wantFiles(t, c.CacheDir)
}

func TestFileURL(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix paths")
	}
	dir := t.TempDir()
	path := writeFile(t, filepath.Join(dir, "buildid", debugName), debugFile)
	c := newClient(t)
	c.URLs = []string{"file://" + dir}
	wantFetched(t, c)

	redirecting := newClient(t, serve(t, http.RedirectHandler("file://"+path, http.StatusFound).ServeHTTP))
	if _, err := redirecting.Fetch(t.Context(), wantedID, module.DebugInfo); err == nil {
		t.Error("followed a redirect to a local file")
	}
}

func TestNoServers(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DEBUGINFOD_CACHE_PATH", filepath.Join(dir, "cache"))
	if _, err := FromEnv().Fetch(t.Context(), wantedID, module.DebugInfo); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error = %v", err)
	}
	wantFiles(t, dir)
}
