//go:build !unix

package main

import (
	"os"
	"time"
)

// awaitInput cannot tell here, so a read waits until the writer writes or ends.
func awaitInput(*os.File, time.Duration) bool { return true }
