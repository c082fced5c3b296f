package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"
)

// cleanups is what must be done before a signal may end the command.
var cleanups struct {
	watch sync.Once
	mu    sync.Mutex
	list  []*func()
}

// onInterrupt arranges that, until stop is called, a signal that would end
// the command runs cleanup first. If that has begun, stop does not return.
func onInterrupt(cleanup func()) (stop func()) {
	cleanups.watch.Do(watchSignals)
	cleanups.mu.Lock()
	defer cleanups.mu.Unlock()
	cleanups.list = append(cleanups.list, &cleanup)
	return func() {
		cleanups.mu.Lock()
		defer cleanups.mu.Unlock()
		cleanups.list = slices.DeleteFunc(cleanups.list, func(c *func()) bool { return c == &cleanup })
	}
}

// interruptible runs fn. A signal cancels its context, and ends the command
// only once fn has returned.
func interruptible(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	returned := make(chan struct{})
	stop := onInterrupt(func() {
		cancel()
		<-returned
	})
	defer stop()
	defer close(returned)
	return fn(ctx)
}

// endingSignals returns a channel of the signals that would end the command.
func endingSignals() chan os.Signal {
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	return signals
}

// endOnSignal returns a context that the first signal ends, in place of the command.
// It must come before any call of onInterrupt.
func endOnSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cleanups.watch.Do(func() {}) // This watch takes the place of the usual one.
	signals := endingSignals()
	// A script's background job starts with SIGINT ignored, and is still stopped with it.
	signal.Notify(signals, os.Interrupt)
	go func() {
		<-signals
		cancel()
		cleanUpAndDie(signals, <-signals)
	}()
	return ctx
}

func watchSignals() {
	signals := endingSignals()
	go func() {
		sig := <-signals
		if sig == os.Interrupt && endInput() {
			sig = <-signals
		}
		cleanUpAndDie(signals, sig)
	}()
}

func cleanUpAndDie(signals chan os.Signal, sig os.Signal) {
	signal.Stop(signals) // a further signal ends the command at once
	// This is never unlocked, so that the command cannot go on past a cleanup.
	cleanups.mu.Lock()
	for _, cleanup := range slices.Backward(cleanups.list) {
		(*cleanup)()
	}
	dieOf(sig)
}

// dieOf ends the process as sig would have, which tells a shell to leave the
// loop that it may be in.
func dieOf(sig os.Signal) {
	if self, err := os.FindProcess(os.Getpid()); err == nil && self.Signal(sig) == nil {
		time.Sleep(time.Second) // another thread may be the one to take it
	}
	os.Exit(exitFailure)
}
