package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"example.com/unspool/internal/source/live/ptrace"
)

const (
	// maxAttempts limits the attempts on a process that keeps changing.
	maxAttempts = 30
	// refusalsToBelieve is how many refusals show that a permission is missing.
	refusalsToBelieve = 4
	// retryStep is how much longer each pause is than the one before.
	retryStep = time.Millisecond
)

// retryAcrossExec calls attempt until it succeeds, or fails for a lasting reason.
//
// While a thread calls execve the others die, and the kernel answers for them with
// ESRCH or EPERM, just as it does for a process that is gone or may not be traced.
// See "execve(2) under ptrace" in ptrace(2).
func retryAcrossExec(ctx context.Context, id int, attempt func() error) error {
	refusals := 0
	for n := 1; n <= maxAttempts; n++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := attempt()
		switch {
		case errors.Is(err, fs.ErrPermission):
			refusals++
			if refusals == refusalsToBelieve {
				return err
			}
		case errors.Is(err, ptrace.ErrGone) || errors.Is(err, ptrace.ErrChanged):
			if ptrace.Exited(id) {
				return ptrace.ErrGone
			}
		default:
			return err
		}
		time.Sleep(time.Duration(n) * retryStep)
	}
	return fmt.Errorf("it changed during each of %d attempts to stop it: %w", maxAttempts, ptrace.ErrChanged)
}
