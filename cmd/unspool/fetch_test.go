package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// A fetchScene is a snapshot whose program is not at hand, and a server.
type fetchScene struct {
	fixture         testbins.Fixture
	program         []byte
	snapshot, cache string
	url             string
	requests        atomic.Int32
}

// newFetchScene starts a server on loopback, and makes it the only one.
func newFetchScene(t *testing.T, answer func(*fetchScene, http.ResponseWriter, *http.Request)) *fetchScene {
	s := &fetchScene{fixture: testbins.Get(t, machine.ARM64, "calls-gcc"), snapshot: filepath.Join(t.TempDir(), "crash.jsonl"), cache: t.TempDir()}
	snapshot, err := os.ReadFile(s.fixture.Snapshot)
	if err == nil {
		err = os.WriteFile(s.snapshot, snapshot, 0o666)
	}
	if err == nil {
		s.program, err = os.ReadFile(s.fixture.Program)
	}
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		answer(s, w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DEBUGINFOD_") || strings.HasSuffix(strings.ToLower(name), "_proxy") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("DEBUGINFOD_URLS", s.url)
	t.Setenv("DEBUGINFOD_CACHE_PATH", s.cache)
	return s
}

func (s *fetchScene) sendProgram(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/buildid/"+s.fixture.BuildID+"/executable" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(s.program)))
	_, _ = w.Write(s.program)
}

func (s *fetchScene) stack(t *testing.T) (stdout, stderr string) {
	t.Helper()
	var out, messages strings.Builder
	if status := run(&environment{stdout: &out, stderr: &messages}, []string{"unspool", "stack", s.snapshot}); status != exitOK {
		t.Fatalf("status %d: %s", status, &messages)
	}
	return out.String(), messages.String()
}

func TestStackFetchesTheProgram(t *testing.T) {
	s := newFetchScene(t, (*fetchScene).sendProgram)
	t.Setenv("DEBUGINFOD_PROGRESS", "1")
	for _, wantProgress := range []bool{true, false} { // the second run has the cache
		stdout, stderr := s.stack(t)
		for _, f := range s.fixture.Frames {
			if !strings.Contains(stdout, f.Function) {
				t.Errorf("no %s in:\n%s", f.Function, stdout)
			}
		}
		if strings.Contains(stderr, "fetching executable of calls-gcc: 100%") != wantProgress || strings.Contains(stderr, "warning") || s.requests.Load() != 1 {
			t.Errorf("after %d requests, standard error is %q", s.requests.Load(), stderr)
		}
	}
}

func TestStackRefusesAnotherBuild(t *testing.T) {
	other := testbins.Get(t, machine.ARM64, "calls-clang")
	s := newFetchScene(t, func(_ *fetchScene, w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, other.Program) })
	stdout, stderr := s.stack(t)
	if strings.Contains(stdout, "middle") || !strings.Contains(stderr, other.BuildID) || !strings.Contains(stderr, s.fixture.BuildID) {
		t.Errorf("got:\n%s%s", stdout, stderr)
	}
}

func TestFetchProgressOnATerminal(t *testing.T) {
	script, unspool := testenv.Tool(t, "script"), testenv.Unspool(t)
	s := newFetchScene(t, (*fetchScene).sendProgram)
	cmd := testenv.Command(t, "", script, "-qec", `"$UNSPOOL" stack "$SNAPSHOT"`, os.DevNull)
	cmd.Env = append(cmd.Env, "DEBUGINFOD_URLS="+s.url, "TERM=xterm", "SHELL=/bin/sh", "UNSPOOL="+unspool, "SNAPSHOT="+s.snapshot)
	out, err := cmd.Output()
	if want := "\rfetching executable of calls-gcc: 100% of 0.0 MiB\x1b[K\r\x1b[K"; err != nil || !strings.Contains(string(out), want) {
		t.Errorf("got %q (%v), want it to hold %q", out, err, want)
	}
}

func TestInterruptedFetchLeavesNoFile(t *testing.T) {
	testenv.Host(t)
	unspool, storing := testenv.Unspool(t), make(chan struct{})
	s := newFetchScene(t, func(_ *fetchScene, w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(make([]byte, 32<<20)) // more than the sockets hold
		close(storing)
		<-r.Context().Done()
	})
	cmd := testenv.Command(t, "", unspool, "stack", s.snapshot)
	cmd.Env = append(cmd.Env, "DEBUGINFOD_URLS="+s.url)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-storing:
	case err := <-exited:
		t.Fatalf("ended before it fetched: %v", err)
	}
	during, _ := filepath.Glob(filepath.Join(s.cache, "*", "*"))
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	err := <-exited
	if after, _ := filepath.Glob(filepath.Join(s.cache, "*", "*")); err == nil || len(during) != 1 || len(after) != 0 {
		t.Errorf("the cache held %v, and after the exit (%v) %v", during, err, after)
	}
}
