package debuginfod

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// FromEnv returns a Client set up by the variables that
// debuginfod-client-config(7) describes:
//
//	DEBUGINFOD_URLS          URLs, separated by spaces
//	DEBUGINFOD_CACHE_PATH    CacheDir
//	DEBUGINFOD_MAXSIZE       MaxBytes
//	DEBUGINFOD_TIMEOUT       Timeout, in seconds
//	DEBUGINFOD_MAXTIME       MaxTime, in seconds
//	DEBUGINFOD_RETRY_LIMIT   Retries
//	DEBUGINFOD_HEADERS_FILE  a file with one line of Header on each line
//
// A number set to 0 turns its limit, or retrying, off. A value that cannot be
// read is reported by [Client.Fetch]. Servers after "ima:enforcing" are left
// out, because signatures are not checked: see [Client.Skipped].
func FromEnv() *Client {
	c := &Client{CacheDir: os.Getenv("DEBUGINFOD_CACHE_PATH")}
	c.URLs, c.signed = parseURLs(os.Getenv("DEBUGINFOD_URLS"))
	number := func(name string, limit int64) int64 {
		n, err := envNumber(name)
		c.envErr = errors.Join(c.envErr, err)
		return min(n, limit)
	}
	c.MaxBytes = number("DEBUGINFOD_MAXSIZE", math.MaxInt64)
	c.Timeout = time.Duration(number("DEBUGINFOD_TIMEOUT", maxSeconds)) * time.Second
	c.MaxTime = time.Duration(number("DEBUGINFOD_MAXTIME", maxSeconds)) * time.Second
	c.Retries = int(number("DEBUGINFOD_RETRY_LIMIT", math.MaxInt32))
	if path := os.Getenv("DEBUGINFOD_HEADERS_FILE"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			c.envErr = errors.Join(c.envErr, fmt.Errorf("DEBUGINFOD_HEADERS_FILE: %w", opaque(err)))
		}
		c.Header = parseHeaders(string(text))
	}
	return c
}

// envNumber returns 0 for a variable that is not set and -1 for one that is
// zero or negative, as the fields of a Client have it.
func envNumber(name string) (int64, error) {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s=%q is not a whole number", name, text)
	}
	if n <= 0 {
		return -1, nil
	}
	return n, nil
}

// parseURLs splits DEBUGINFOD_URLS into the servers that may be used unchecked, and
// those whose files must be signed. An "ima:" word sets the policy for the servers
// after it. As in elfutils, one that is not known leaves the policy as it was.
func parseURLs(list string) (unchecked, signed []string) {
	servers := &unchecked
	for word := range strings.FieldsSeq(list) {
		switch {
		case word == "ima:enforcing":
			servers = &signed
		case word == "ima:ignore":
			servers = &unchecked
		case !strings.HasPrefix(word, "ima:") && !slices.Contains(*servers, word):
			*servers = append(*servers, word)
		}
	}
	signed = slices.DeleteFunc(signed, func(url string) bool { return slices.Contains(unchecked, url) })
	return unchecked, signed
}

// Skipped returns an error that names the servers which [FromEnv] left out and says
// why, or nil if there are none. It is for a warning: Fetch works without them.
func (c *Client) Skipped() error {
	if len(c.signed) == 0 {
		return nil
	}
	var names []string
	for _, server := range c.signed {
		names = append(names, redact(server))
	}
	return fmt.Errorf("debuginfod: not asking %s: ima:enforcing calls for signatures, which unspool cannot check; "+
		"take that word out of DEBUGINFOD_URLS to do without them", strings.Join(names, ", "))
}

// parseHeaders reads lines of the form "Name: value", and skips any others.
func parseHeaders(text string) http.Header {
	header := make(http.Header)
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if key, value, ok := strings.Cut(line, ":"); ok {
			header.Add(strings.TrimSpace(key), strings.TrimSpace(value))
		}
	}
	return header
}

// defaultCacheDir chooses as elfutils does, on every system.
func defaultCacheDir() (string, error) {
	home, err := os.UserHomeDir()
	if err == nil {
		old := filepath.Join(home, ".debuginfod_client_cache")
		if info, err := os.Stat(old); err == nil && info.IsDir() {
			return old, nil
		}
	}
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "debuginfod_client"), nil
	}
	if err != nil {
		return "", fmt.Errorf("%w: set DEBUGINFOD_CACHE_PATH", err)
	}
	return filepath.Join(home, ".cache", "debuginfod_client"), nil
}
