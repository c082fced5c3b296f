package debuginfod

import (
	"context"
	"errors"
	"io/fs"
	"strings"
)

// notFound is an error that matches fs.ErrNotExist and has a message of its own.
// It says that the servers lack a file, which the cache remembers.
type notFound string

func (e notFound) Error() string { return string(e) }
func (notFound) Unwrap() error   { return fs.ErrNotExist }

// tooSlow is an error that matches context.DeadlineExceeded and names the limit.
type tooSlow string

func (e tooSlow) Error() string { return string(e) }
func (tooSlow) Unwrap() error   { return context.DeadlineExceeded }

// A transient error may not happen again, so the request is worth repeating.
type transient struct{ error }

func (e transient) Unwrap() error { return e.error }

// failures are the errors of several servers, on one line.
type failures []error

func (f failures) Unwrap() []error { return f }
func (f failures) Error() string {
	return strings.ReplaceAll(errors.Join(f...).Error(), "\n", "; ")
}

// opaque keeps the text of err, and hides it from errors.Is. An error about a local
// file must not match fs.ErrNotExist, which would read as "no server has it".
func opaque(err error) error { return errors.New(err.Error()) }
