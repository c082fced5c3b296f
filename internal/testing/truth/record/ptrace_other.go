//go:build !(linux && amd64)

package record

import "errors"

func startPtrace(string) (tracee, error) {
	return nil, errors.New("recording x86-64 programs needs an x86-64 Linux host")
}
