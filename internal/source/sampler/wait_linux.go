package sampler

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A waiter waits for any of several descriptors, in Go's own poller. A goroutine that
// blocks in poll(2) has the runtime check on it every 20 µs for a while, which at 99 Hz
// cost a quarter of all that a profile did.
type waiter struct {
	file *os.File // an epoll instance
	conn syscall.RawConn
}

// newWaiter passes over descriptors that are negative.
func newWaiter(fds []int) (*waiter, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(epoll, true) // This makes NewFile add it to the poller.
	for _, fd := range fds {
		if fd >= 0 {
			err = errors.Join(err, unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}))
		}
	}
	w := &waiter{file: os.NewFile(uintptr(epoll), "epoll")}
	if err == nil {
		w.conn, err = w.file.SyscallConn()
	}
	if err != nil {
		w.close()
		return nil, os.NewSyscallError("epoll", err)
	}
	return w, nil
}

// wait returns when a descriptor becomes readable, or after the timeout. It returns at
// once if isReady says so, which stands in for whatever happened before the call.
func (w *waiter) wait(timeout time.Duration, isReady func() bool) {
	// The only error is that of the deadline, which is no failure.
	_ = w.file.SetReadDeadline(time.Now().Add(timeout))
	hasWaited := false
	_ = w.conn.Read(func(uintptr) bool {
		// A ring reports that it is readable only once, so it cannot be asked again.
		done := hasWaited || isReady()
		hasWaited = true
		return done
	})
}

func (w *waiter) close() { _ = w.file.Close() } // Nothing was written to it.
