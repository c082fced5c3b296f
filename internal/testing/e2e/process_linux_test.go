package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/unwind"
)

// A child is a running program that has said "ready".
type child struct {
	testing.TB
	pid    int
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func (w workshop) start(argv ...string) *child {
	w.Helper()
	cmd := testenv.Command(w, w.dir, argv...)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
	c := &child{w, cmd.Process.Pid, stdin, bufio.NewReader(stdout)}
	if line := c.line(); line != "ready" {
		w.Fatalf("%v said %q", argv, line)
	}
	return c
}

func (c *child) line() string {
	line, _ := c.stdout.ReadString('\n')
	return strings.TrimSpace(line)
}

func (c *child) wantEcho() {
	c.Helper()
	fmt.Fprintln(c.stdin, "alive")
	if c.line() != "alive" {
		c.Error("the process does not answer")
	}
}

// await waits until a field of the main thread's status starts with value.
func (c *child) await(field, value string) {
	c.Helper()
	if !testenv.Eventually(func() bool { return strings.HasPrefix(ptrace.Status(c.pid, field), value) }) {
		c.Fatalf("%s is %q, want %q", field, ptrace.Status(c.pid, field), value)
	}
}

func (c *child) wantUntraced() {
	c.Helper()
	tids, _ := ptrace.Threads(c.pid)
	for _, tid := range tids {
		if tracer := ptrace.Status(tid, "TracerPid"); tracer != "0" && tracer != "" {
			c.Fatalf("thread %d is still traced", tid)
		}
	}
}

func (s *inspector) process(pid int) []stack {
	s.Helper()
	return s.read(capture.Process(s.Context(), pid, s.store, &s.opts))
}

func TestProcess(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread threads.c")
	c := w.start("./prog")
	c.await("State", "S")
	stacks := newInspector(t).process(c.pid)
	c.wantUntraced()
	c.wantEcho()
	wantThreads(t, stacks, append(parkedThreads, "... main")...)
	wantSameFromSnapshot(t, stacks)
	for i, st := range stacks {
		if st.PID != c.pid || (st.TID == c.pid) != (i == 0) || (st.Name == "sleeper") != st.matches("... sleeper") {
			t.Errorf("thread %d of %d, named %q, is in %v", st.TID, st.PID, st.Name, st)
		}
	}

	t.Run("by a thread's ID", func(t *testing.T) {
		wantThreads(t, newInspector(t).process(stacks[2].TID), append(parkedThreads, "... main")...)
	})
	t.Run("with a limit on stacks", func(t *testing.T) {
		s := newInspector(t)
		s.opts.StackBytes = 16 << 10
		for _, st := range s.process(c.pid) {
			if (st.end.Reason == unwind.Truncated) != (st.Name == "diver") {
				t.Errorf("%s: %v", st.Name, st)
			}
		}
	})
	t.Run("cancelled at any moment", func(t *testing.T) {
		s := newInspector(t)
		for wait := time.Duration(0); ; wait = 2*wait + 10*time.Microsecond {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			_, err := capture.Process(ctx, c.pid, s.store, nil)
			cancel()
			c.wantUntraced()
			c.wantEcho()
			if err == nil {
				break
			} else if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
		}
	})
	t.Run("already traced", func(t *testing.T) {
		s := newInspector(t)
		err := ptrace.Stop(t.Context(), c.pid, func([]ptrace.Thread) error {
			_, err := capture.Process(t.Context(), c.pid, s.store, nil)
			return err
		})
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "already traced") {
			t.Errorf("got %v", err)
		}
		c.wantEcho()
	})
	t.Run("stays stopped if it was", func(t *testing.T) {
		_ = syscall.Kill(c.pid, syscall.SIGSTOP)
		c.await("State", "T")
		wantThreads(t, newInspector(t).process(c.pid), append(parkedThreads, "... main")...)
		c.await("State", "T")
		_ = syscall.Kill(c.pid, syscall.SIGCONT)
		c.wantEcho()
	})
	t.Run("whose main thread has exited", func(t *testing.T) {
		c := workshop{t, w.dir}.start("./prog", "exit")
		c.await("State", "Z")
		wantThreads(t, newInspector(t).process(c.pid), parkedThreads...)
		c.wantEcho()
	})
	t.Run("through the command", func(t *testing.T) {
		w := workshop{t, w.dir}
		testenv.Run(t, w.dir, testenv.Unspool(t), "snapshot", "--pid", fmt.Sprint(c.pid), "-o", "live.jsonl")
		wantThreads(t, newInspector(t).open(w.path("live.jsonl")), append(parkedThreads, "... main")...)
	})
}

func TestProcessLosesNoSignal(t *testing.T) {
	w, s := newWorkshop(t), newInspector(t)
	w.build("gcc -pthread busy.c")
	c := w.start("./prog")
	// Go on until a few threads have been caught with a signal in hand.
	caught := 0
	for i := 0; i < 400 && caught < 3; i++ {
		for _, st := range s.process(c.pid) {
			if st.Signal != 0 {
				caught++
			}
		}
		c.wantUntraced()
	}
	_ = c.stdin.Close()
	sent, taken, _ := strings.Cut(c.line(), " ")
	t.Logf("%d signals were held up, of %s", caught, sent)
	if sent != taken || sent == "" || sent == "0" || s.warnings != nil {
		t.Errorf("%q signals were sent and %q arrived; warnings: %q", sent, taken, s.warnings)
	}
}

func TestThreadThatCannotBeStopped(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc unstoppable.c")
	c := w.start("./prog")
	c.await("State", "D")
	if st := newInspector(t).process(c.pid)[0]; !strings.Contains(st.names[0], "vfork") {
		t.Errorf("got %v", st)
	}
	c.wantUntraced()
	_ = c.stdin.Close()
	if c.line() != "resumed" {
		t.Error("the process did not go on")
	}
}

// Another program has the same path on the host, with or without build IDs.
func TestProcessGetsItsOwnFiles(t *testing.T) {
	for _, id := range []string{"sha1", "none"} {
		t.Run("build ID "+id, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.run("mkdir host inside")
			w.build("gcc -DNAME=of_the_host waiter.c -o host/app -Wl,--build-id=" + id)
			w.build("gcc -DNAME=its_own waiter.c -o inside/app -Wl,--build-id=" + id)
			check := func(t *testing.T, c *child) {
				c.await("State", "S")
				stacks := newInspector(t).process(c.pid)
				stacks[0].want(t, "... its_own main")
				saved := w.path("saved.jsonl")
				testenv.Run(t, w.dir, testenv.Unspool(t), "snapshot", "--pid", fmt.Sprint(c.pid), "-o", saved)
				newInspector(t).open(saved)[0].want(t, "... its_own main")
				_ = c.stdin.Close()
				c.await("State", "Z")
				if st := newInspector(t).open(saved)[0]; slices.Contains(st.names, "of_the_host") || st.end.Reason != unwind.NoModule {
					t.Errorf("once the process is gone, its snapshot gives %v", st)
				}
			}
			t.Run("in a mount namespace", func(t *testing.T) {
				unshare := []string{testenv.Tool(t, "unshare"), "-m"}
				if os.Getuid() != 0 {
					unshare = append(unshare, "-r")
				}
				if testenv.Command(t, "", append(unshare, "true")...).Run() != nil {
					testenv.Missing(t, "permission to make a mount namespace")
				}
				check(t, workshop{t, w.dir}.start(append(unshare, "sh", "-c", "mount --bind inside host && exec host/app")...))
			})
			t.Run("replaced while it runs", func(t *testing.T) {
				w := workshop{t, w.dir}
				c := w.start("inside/app")
				w.run("mv host/app inside/app")
				check(t, c)
			})
		})
	}
}

func TestProcessRefusals(t *testing.T) {
	t.Parallel()
	w, s := newWorkshop(t), newInspector(t)
	const beyondPIDMax = 1 << 23
	if _, err := capture.Process(t.Context(), beyondPIDMax, s.store, nil); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "process 8388608: no such process") {
		t.Errorf("got %v", err)
	}
	if _, err := capture.Process(t.Context(), os.Getpid(), s.store, nil); err == nil || !strings.Contains(err.Error(), "itself") {
		t.Errorf("got %v", err)
	}

	w.build("gcc -DNAME=wait_here waiter.c")
	c := w.start("./prog", "not dumpable")
	cmd := testenv.Command(t, "/", testenv.Unspool(t), "stack", "--pid", fmt.Sprint(c.pid))
	if os.Getuid() == 0 {
		const nobody = 65534
		w.run("cp " + cmd.Path + " unspool")
		w.run("chmod a+rx " + filepath.Dir(w.dir) + " . unspool")
		cmd.Path, cmd.SysProcAttr = w.path("unspool"), &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	out, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(string(out), "CAP_SYS_PTRACE") {
		t.Errorf("got %v: %s", err, out)
	}
}

func TestSelf(t *testing.T) {
	testenv.Host(t)
	s := newInspector(t)
	space, err := capture.Self(s.store)
	if err != nil {
		t.Fatal(err)
	}
	pc, file, line, _ := runtime.Caller(0)
	locations, err := s.symbolizer.AppendProcess(nil, space, uint64(pc))
	if l := locations[0]; err != nil || !strings.HasSuffix(l.Linkage, "e2e.TestSelf") || l.File != file || l.Line != line {
		t.Errorf("got %+v, %v; want %s:%d", l, err, file, line)
	}
}
