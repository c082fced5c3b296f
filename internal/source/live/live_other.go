//go:build !linux

package live

import (
	"context"
	"errors"
	"fmt"

	"example.com/unspool/internal/source"
	"example.com/unspool/module"
)

var errNeedsLinux = fmt.Errorf("reading a running process needs Linux: %w", errors.ErrUnsupported)

// Copy fails on this system.
func Copy(context.Context, *source.Input, int) (source.Source, error) { return nil, errNeedsLinux }

// SpaceOf fails on this system.
func SpaceOf(*source.Input, int) (*module.Space, error) { return nil, errNeedsLinux }

// OwnSpace fails on this system.
func OwnSpace(*source.Input) (*module.Space, error) { return nil, errNeedsLinux }
