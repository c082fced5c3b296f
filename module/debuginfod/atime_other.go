//go:build !linux

package debuginfod

import (
	"io/fs"
	"time"
)

// lastUsed knows no access time here, so the cache is never cleaned.
func lastUsed(fs.FileInfo) (time.Time, bool) { return time.Time{}, false }
