//go:build !linux

package capture

import (
	"context"
	"errors"
	"fmt"

	"example.com/unspool/module"
)

var errNeedsLinux = fmt.Errorf("reading a running process needs Linux: %w", errors.ErrUnsupported)

func copyProcess(context.Context, *input, int) ([]Sample, error) { return nil, errNeedsLinux }

func ownSpace(*input) (*module.Space, error) { return nil, errNeedsLinux }
