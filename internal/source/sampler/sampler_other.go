//go:build !linux

package sampler

import (
	"context"
	"errors"
	"fmt"
	"os"

	"example.com/unspool/internal/source"
)

var errNeedsLinux = fmt.Errorf("sampling needs Linux: record there, and read the profile here: %w", errors.ErrUnsupported)

// Attach fails on this system.
func Attach(context.Context, *source.Input, int) (Source, error) { return nil, errNeedsLinux }

// Launch fails on this system.
func Launch(context.Context, *source.Input, func() (*os.Process, error)) (Source, error) {
	return nil, errNeedsLinux
}
