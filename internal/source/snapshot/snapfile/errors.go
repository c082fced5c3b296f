package snapfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A keyError says where in an object something is wrong.
type keyError struct {
	path string // such as ".memory[2].data"
	err  error
}

func (e *keyError) Error() string {
	return fmt.Sprintf("key %q: %v", strings.TrimPrefix(e.path, "."), e.err)
}

func (e *keyError) Unwrap() error { return e.err }

// underKey puts step, such as ".data" or "[2]", in front of the path of err.
func underKey(step string, err error) error {
	if inner, ok := errors.AsType[*keyError](err); ok {
		return &keyError{step + inner.path, inner.err}
	}
	return &keyError{step, err}
}

func missing(key string) error { return underKey("."+key, errors.New("missing")) }

// excerpt quotes the start of a value for a message.
func excerpt(value []byte) string {
	const most = 40
	if len(value) > most {
		return strconv.Quote(string(value[:most])) + "..."
	}
	return strconv.Quote(string(value))
}
