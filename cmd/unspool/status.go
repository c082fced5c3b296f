package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"example.com/unspool"
	"example.com/unspool/capture"
)

const (
	// maxCaptureWarnings keeps a damaged input from burying the results.
	maxCaptureWarnings = 100
	// progressDelay spares short runs a bar that would only flicker.
	progressDelay    = 400 * time.Millisecond
	progressInterval = 100 * time.Millisecond
)

// A status owns standard error while a capture is read: it keeps warnings and
// the progress bar from running into each other.
type status struct {
	env *environment

	mu     sync.Mutex
	warned map[string]bool
	drawn  bool

	showBar  bool
	nextDraw time.Time
}

func newStatus(env *environment) *status {
	return &status{env: env, warned: map[string]bool{}, nextDraw: time.Now().Add(progressDelay)}
}

// warn prints a warning unless it has been printed before.
func (s *status) warn(err error) {
	s.clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	message := withAdvice(err)
	if s.warned[message] || len(s.warned) > maxCaptureWarnings {
		return
	}
	s.warned[message] = true
	if len(s.warned) > maxCaptureWarnings {
		message = fmt.Sprintf("only the first %d warnings are shown", maxCaptureWarnings)
	}
	s.env.warnf("%s", message)
}

// withAdvice adds the flags that would help to a warning of the library, which
// does not know them.
func withAdvice(err error) string {
	if errors.Is(err, unspool.ErrNoModule) {
		return err.Error() + " (see --exe and --sysroot, or --files)"
	}
	if errors.Is(err, capture.ErrNeedsExecutable) {
		cause := capture.ErrNeedsExecutable.Error()
		return strings.Replace(err.Error(), cause, cause+" (give it with --exe)", 1)
	}
	return err.Error()
}

// progress redraws the bar if it is time to. total is 0 if it is not known.
func (s *status) progress(samples int, read func() (done, total int64)) {
	if !s.showBar || time.Now().Before(s.nextDraw) {
		return
	}
	s.nextDraw = time.Now().Add(progressInterval)
	done, total := read()
	line := fmt.Sprintf("%d MiB, %d samples", done>>20, samples)
	if total > 0 {
		const width = 20
		share := min(float64(done)/float64(total), 1)
		line = fmt.Sprintf("[%-*s] %3.0f%%  %d samples", width, strings.Repeat("=", int(share*width)), 100*share, samples)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.env.stderr, "\r%s\x1b[K", line)
	s.drawn = true
}

// clear takes the bar off the screen.
func (s *status) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drawn {
		fmt.Fprint(s.env.stderr, "\r\x1b[K")
		s.drawn = false
	}
}
