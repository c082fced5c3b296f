//go:build unix

package main

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// awaitInput reports whether a read of f would return at once. Standard input is in
// blocking mode, and shared with other processes, so it can have no deadline.
func awaitInput(f *os.File, timeout time.Duration) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
	if err != nil {
		return !errors.Is(err, unix.EINTR) // the read will report any other
	}
	return ready > 0
}
