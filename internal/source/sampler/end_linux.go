package sampler

import (
	"context"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source/live/ptrace"
)

// An endWatch tells when sampling is to end, and has descriptors that wake a waiter then.
// If the kernel gives none, the end is seen one drainInterval later.
type endWatch struct {
	ctx         context.Context
	pid         int
	pidfd       int // readable once the process has exited; -1 before Linux 5.3
	cancelled   int // an eventfd, readable once ctx has ended
	stopWaiting func() bool
	written     chan struct{} // closed once cancelled has been written to
}

func watchForEnd(ctx context.Context, pid int) *endWatch {
	w := &endWatch{ctx: ctx, pid: pid, written: make(chan struct{})}
	// Both give -1 on an error, which a waiter passes over.
	w.pidfd, _ = unix.PidfdOpen(pid, 0)
	w.cancelled, _ = unix.Eventfd(0, unix.EFD_CLOEXEC)
	w.stopWaiting = context.AfterFunc(ctx, func() {
		defer close(w.written)
		_, _ = unix.Write(w.cancelled, binary.NativeEndian.AppendUint64(nil, 1))
	})
	return w
}

func (w *endWatch) hasCome() bool {
	switch {
	case w.ctx.Err() != nil:
		return true
	case w.pidfd < 0:
		return ptrace.Exited(w.pid)
	}
	readable, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.pidfd), Events: unix.POLLIN}}, 0)
	return readable > 0
}

func (w *endWatch) close() {
	if !w.stopWaiting() {
		<-w.written // Or the write could go to whatever gets the descriptor next.
	}
	_ = errors.Join(unix.Close(w.pidfd), unix.Close(w.cancelled))
}
