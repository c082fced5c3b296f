package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// onTerminal returns what fn wrote to a new pseudo-terminal.
func onTerminal(t *testing.T, fn func(terminal *os.File)) string {
	t.Setenv("TERM", "xterm")
	t.Setenv("DEBUGINFOD_URLS", "")
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("needs a pseudo-terminal: %v", err)
	}
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(t, err, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	shown := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(screen) // it ends in EIO
		shown <- data
	}()
	fn(terminal)
	must(t, terminal.Close())
	defer func() { must(t, screen.Close()) }()
	return string(<-shown)
}

func TestColourOnlyOnATerminal(t *testing.T) {
	for noColour, want := range map[string]bool{"": true, "1": false} {
		t.Setenv("NO_COLOR", noColour)
		got := onTerminal(t, func(terminal *os.File) {
			run(&environment{nil, terminal, terminal}, []string{"unspool", "stack", callsFixture(t).Snapshot})
		})
		if strings.Contains(got, "\x1b[") != want || !strings.Contains(got, "middle") {
			t.Errorf("NO_COLOR=%s: %q", noColour, got)
		}
	}
}

func TestPprofIsKeptOffATerminal(t *testing.T) {
	got := onTerminal(t, func(terminal *os.File) {
		run(&environment{nil, terminal, terminal}, []string{"unspool", "stack", "--format", "pprof", callsFixture(t).Snapshot})
	})
	if !strings.HasPrefix(got, "unspool: a pprof profile is binary") {
		t.Errorf("got %q", got)
	}
}

// A pause is input that takes a while to come.
type pause struct{}

func (pause) Read([]byte) (int, error) {
	time.Sleep(progressDelay)
	return 0, io.EOF
}

func TestProgressOnlyOnATerminal(t *testing.T) {
	f := callsFixture(t)
	slowly := func(stderr io.Writer) {
		stdin := io.MultiReader(pause{}, strings.NewReader(repeated(t, f, 3)))
		run(&environment{stdin, io.Discard, stderr}, []string{"unspool", "stack", "--exe", f.Program, "-"})
	}
	const summary = "unspool: 3 stacks: 100% complete"
	if got := onTerminal(t, func(terminal *os.File) { slowly(terminal) }); !strings.HasSuffix(got, " samples\x1b[K\r\x1b[K"+summary+"\r\n") {
		t.Errorf("want progress that is erased before the summary, got %q", got)
	}
	var log strings.Builder
	if slowly(&log); log.String() != summary+"\n" {
		t.Errorf("in a log: %q", &log)
	}
}
