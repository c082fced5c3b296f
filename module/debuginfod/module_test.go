package debuginfod

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// A release is a program as a distribution ships it: stripped, with a debug
// file that needs a dwz file.
type release struct {
	dir                  string // holds only what a server would
	stripped, debug, dwz string
	id, dwzID            module.BuildID
	addr                 uint64 // in settle_the_account, inlined into hidden
}

const wantChain = "settle_the_account shared.h:7 hidden program.c:5"

func buildRelease(t *testing.T) *release {
	gcc, objcopy := testenv.Tool(t, "gcc"), testenv.Tool(t, "objcopy")
	work, dir := t.TempDir(), t.TempDir()
	r := &release{dir: dir, stripped: filepath.Join(dir, "one"), debug: filepath.Join(dir, "one.debug"), dwz: filepath.Join(dir, "common.debug")}
	source := filepath.Join(testenv.Root(t), "module/debuginfod/testdata/program.c")
	testenv.Run(t, work, gcc, "-g", "-O1", "-nostdlib", "-Wl,--build-id", "-DVARIANT=1", "-o", "one", source)
	testenv.Run(t, work, gcc, "-g", "-O1", "-nostdlib", "-Wl,--build-id", "-DVARIANT=2", "-o", "two", source)
	testenv.Run(t, work, testenv.Tool(t, "dwz"), "-m", r.dwz, "-M", "/absent/elsewhere.debug", "one", "two")
	testenv.Run(t, work, objcopy, "--only-keep-debug", "one", r.debug)
	testenv.Run(t, work, objcopy, "--strip-all", "one", r.stripped)

	find := func(pattern, tool string, args ...string) string {
		out := testenv.Run(t, work, append([]string{testenv.Tool(t, tool)}, args...)...)
		return regexp.MustCompile(pattern).FindStringSubmatch(out)[1]
	}
	r.id = module.BuildID(find(`Build ID: (\w+)`, "readelf", "-n", "one"))
	r.dwzID = module.BuildID(find(`Build ID: (\w+)`, "readelf", "-n", r.dwz))
	r.addr, _ = strconv.ParseUint(find(`(\w+) t hidden`, "nm", "one"), 16, 64)
	return r
}

func (r *release) serve(t *testing.T) *server {
	files := map[string]string{
		"/buildid/" + string(r.id) + "/executable":   r.stripped,
		"/buildid/" + string(r.id) + "/debuginfo":    r.debug,
		"/buildid/" + string(r.dwzID) + "/debuginfo": r.dwz,
	}
	return serve(t, func(w http.ResponseWriter, req *http.Request) {
		if path, ok := files[req.URL.Path]; ok {
			http.ServeFile(w, req, path)
		} else {
			http.NotFound(w, req)
		}
	})
}

func (r *release) chain(s *symbol.Symbolizer, m *module.Module) string {
	locations, _ := s.AppendELF(nil, m, r.addr)
	var words []string
	for _, l := range locations {
		if l.Function != "" {
			words = append(words, fmt.Sprintf("%s %s:%d", l.Function, filepath.Base(l.File), l.Line))
		}
	}
	return strings.Join(words, " ")
}

func newStore(t *testing.T, maxBytes int64) *module.Store {
	store := module.NewStore(&module.Options{DebugDirs: []string{}, MaxBytes: maxBytes})
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// checkFetch looks up an address before and after fetching what ref lacks.
func (r *release) checkFetch(t *testing.T, c *Client, ref module.Ref) {
	t.Helper()
	m, s := newStore(t, 0).Module(ref), symbol.New(nil)
	if got := r.chain(s, m); got != "" {
		t.Errorf("before Fetch: %q", got)
	}
	if err := m.Fetch(t.Context(), c); err != nil {
		t.Error(err)
	}
	if got := r.chain(s, m); got != wantChain {
		t.Errorf("after Fetch: %q, want %q", got, wantChain)
	}
}

func TestModuleFetch(t *testing.T) {
	r := buildRelease(t)
	otherBuild := writeFile(t, filepath.Join(t.TempDir(), "one"), elfFile(otherID, module.Executable))
	for name, c := range map[string]struct {
		ref      module.Ref
		requests int32
	}{
		"stripped":      {module.Ref{Path: r.stripped}, 2},
		"missing":       {module.Ref{Path: "/absent/one", BuildID: r.id}, 3},
		"another build": {module.Ref{Path: otherBuild, BuildID: r.id}, 3},
		"build ID only": {module.Ref{BuildID: r.id}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := r.serve(t)
			client := newClient(t, s)
			reported := map[string]bool{}
			client.Progress = func(p Progress) { reported[p.Module] = true }
			r.checkFetch(t, client, c.ref)
			if len(reported) != 1 || !reported[c.ref.Path] {
				t.Errorf("progress was reported for %v, want only %q", reported, c.ref.Path)
			}
			r.checkFetch(t, client, c.ref) // from the cache
			s.wantRequests(t, c.requests)
		})
	}
	unknown := newStore(t, 0).Module(module.Ref{Path: otherBuild})
	if err := unknown.Fetch(t.Context(), newClient(t, r.serve(t))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error for a file that the server lacks = %v", err)
	}
}

// The Store has room for one file, so each use of one module evicts another.
func TestFetchDuringLookupsAndEviction(t *testing.T) {
	r := buildRelease(t)
	c, store, s := newClient(t, r.serve(t)), newStore(t, 1), symbol.New(nil)
	program, err := os.ReadFile(r.stripped)
	if err != nil {
		t.Fatal(err)
	}
	var modules []*module.Module
	for i := range 12 {
		path := filepath.Join(t.TempDir(), "one")
		if i%3 != 0 {
			writeFile(t, path, program)
		}
		modules = append(modules, store.Module(module.Ref{Path: path, BuildID: r.id}))
	}
	var lookups, fetches sync.WaitGroup
	var done atomic.Bool
	for range 3 {
		lookups.Go(func() {
			for i := 0; !done.Load(); i++ {
				// Between the debug file and the dwz file, only one name is known.
				if got := r.chain(s, modules[i%len(modules)]); got != "" && !strings.HasPrefix(got, "hidden ") && !strings.HasSuffix(got, "hidden program.c:5") {
					t.Errorf("during Fetch: %q", got)
					return
				}
			}
		})
	}
	for _, m := range append(modules, modules...) {
		fetches.Go(func() {
			if err := m.Fetch(t.Context(), c); err != nil {
				t.Error(err)
			}
			if got := r.chain(s, m); got != wantChain {
				t.Errorf("after Fetch: %q, want %q", got, wantChain)
			}
		})
	}
	fetches.Wait()
	done.Store(true)
	lookups.Wait()
}

// The real server listens on every address, so the test runs itself again in a
// network namespace that has only loopback.
func TestRealServer(t *testing.T) {
	const marker = "UNSPOOL_TEST_OWN_NETWORK"
	daemon, finder := testenv.Tool(t, "debuginfod"), testenv.Tool(t, "debuginfod-find")
	unshare, ip := testenv.Tool(t, "unshare"), testenv.Tool(t, "ip")
	testenv.Tool(t, "gcc")
	testenv.Tool(t, "dwz")
	if os.Getenv(marker) == "" {
		if testenv.Command(t, "", unshare, "--map-root-user", "--net", "true").Run() != nil {
			testenv.Missing(t, "permission to make a network namespace")
		}
		cmd := testenv.Command(t, "", unshare, "--map-root-user", "--net", os.Args[0], "-test.run=^TestRealServer$", "-test.v")
		cmd.Env = append(cmd.Env, marker+"=1")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestRealServer") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	testenv.Run(t, "", ip, "link", "set", "lo", "up")
	r := buildRelease(t)
	url := startDaemon(t, daemon, r)

	c := newClient(t, &server{url: url})
	r.checkFetch(t, c, module.Ref{Path: "/absent/one", BuildID: r.id})
	if _, err := c.Fetch(t.Context(), wantedID, module.DebugInfo); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("error for an unknown build ID = %v", err)
	}
	small := newClient(t, &server{url: url})
	small.MaxBytes = 100
	if _, err := small.Fetch(t.Context(), r.id, module.DebugInfo); err == nil || !strings.Contains(err.Error(), "size limit") {
		t.Errorf("error for a large file = %v", err)
	}

	// Each client is content with the other's cache, files and misses alike.
	unused := serve(t, http.NotFound)
	find := func(url, cache string, id module.BuildID) string {
		cmd := testenv.Command(t, "", finder, "debuginfo", string(id))
		cmd.Env = append(cmd.Env, "DEBUGINFOD_URLS="+url, "DEBUGINFOD_CACHE_PATH="+cache)
		out, _ := cmd.Output()
		return strings.TrimSpace(string(out))
	}
	if got, want := find(unused.url, c.CacheDir, r.id), filepath.Join(c.CacheDir, string(r.id), "debuginfo"); got != want {
		t.Errorf("debuginfod-find gives %q, want %q", got, want)
	}
	find(unused.url, c.CacheDir, wantedID)
	theirs := newClient(t, unused)
	want := find(url, theirs.CacheDir, r.id)
	if got, err := theirs.Fetch(t.Context(), r.id, module.DebugInfo); err != nil || got != want {
		t.Errorf("Fetch = %q, %v; want %q", got, err, want)
	}
	find(url, theirs.CacheDir, wantedID)
	_, _ = theirs.Fetch(t.Context(), wantedID, module.DebugInfo)
	unused.wantRequests(t, 0)
}

// startDaemon returns the server's URL once it has indexed r.
func startDaemon(t *testing.T, daemon string, r *release) string {
	const port = "8002" // the namespace is ours alone
	cmd := testenv.Command(t, "", daemon, "-F", "-c", "1", "-C2", "-p", port, "-d", filepath.Join(t.TempDir(), "index"), r.dir)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	url := "http://" + net.JoinHostPort("127.0.0.1", port)
	client, deadline := newClient(t).HTTP, time.Now().Add(time.Minute)
	for _, req := range []request{{r.id, module.Executable}, {r.id, module.DebugInfo}, {r.dwzID, module.DebugInfo}} {
		for ; ; time.Sleep(20 * time.Millisecond) {
			answer, err := client.Get(url + "/buildid/" + req.name())
			if err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("debuginfod does not serve %s: %v", req.name(), err)
			}
		}
	}
	return url
}
