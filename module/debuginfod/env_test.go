package debuginfod

import (
	"errors"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"example.com/unspool/module"
)

func TestFromEnv(t *testing.T) {
	t.Setenv("DEBUGINFOD_URLS", " http://a.invalid\thttp://a.invalid ima:enforcing ima:unknown http://b.invalid ima:ignore http://c.invalid\n")
	t.Setenv("DEBUGINFOD_CACHE_PATH", "/cache")
	t.Setenv("DEBUGINFOD_MAXSIZE", "1000")
	t.Setenv("DEBUGINFOD_TIMEOUT", "0")
	t.Setenv("DEBUGINFOD_MAXTIME", " 5 ")
	t.Setenv("DEBUGINFOD_RETRY_LIMIT", "0")
	t.Setenv("DEBUGINFOD_HEADERS_FILE", writeFile(t, filepath.Join(t.TempDir(), "headers"), []byte("x-token: a:b\r\n \n")))
	want := &Client{
		URLs: []string{"http://a.invalid", "http://c.invalid"}, CacheDir: "/cache", MaxBytes: 1000,
		Timeout: -time.Second, MaxTime: 5 * time.Second, Retries: -1, Header: http.Header{"X-Token": {"a:b"}},
	}
	if diff := cmp.Diff(want, FromEnv(), cmpopts.IgnoreUnexported(Client{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestServerThatNeedsSignaturesIsNamed(t *testing.T) {
	s, cache := serve(t, sending(debugFile)), t.TempDir()
	t.Setenv("DEBUGINFOD_URLS", "ima:enforcing "+s.url+" ima:ignore ")
	t.Setenv("DEBUGINFOD_CACHE_PATH", cache)
	c := FromEnv()
	if err := c.Skipped(); err == nil || !strings.Contains(err.Error(), s.url) {
		t.Errorf("Skipped() = %v", err)
	}
	if _, err := c.Fetch(t.Context(), wantedID, module.DebugInfo); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "ima:") {
		t.Errorf("error = %v", err)
	}
	wantFiles(t, cache) // no miss is recorded

	// What elfutils has checked and stored is used.
	writeFile(t, filepath.Join(cache, debugName), debugFile)
	wantFetched(t, c)
	s.wantRequests(t, 0)
}

func TestBadSettingIsReported(t *testing.T) {
	for _, name := range []string{"DEBUGINFOD_MAXSIZE", "DEBUGINFOD_HEADERS_FILE"} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, http.NotFound)
			t.Setenv("DEBUGINFOD_URLS", s.url)
			t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
			t.Setenv(name, "10 MB")
			_, err := FromEnv().Fetch(t.Context(), wantedID, module.DebugInfo)
			if err == nil || !strings.Contains(err.Error(), name) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("error = %v", err)
			}
			s.wantRequests(t, 0)
		})
	}
}

func TestDefaultCacheDir(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	want := func(dir string) {
		t.Helper()
		if got, err := defaultCacheDir(); got != filepath.Join(home, dir) {
			t.Errorf("got %s (%v), want %s in the home directory", got, err, dir)
		}
	}
	t.Setenv("XDG_CACHE_HOME", "")
	want(".cache/debuginfod_client")
	t.Setenv("XDG_CACHE_HOME", filepath.Join(home, "xdg"))
	want("xdg/debuginfod_client")
	writeFile(t, filepath.Join(home, ".debuginfod_client_cache", "cache_miss_s"), nil)
	want(".debuginfod_client_cache")
}
