package debuginfod

import (
	"io/fs"
	"syscall"
	"time"
)

// lastUsed returns a file's access time.
func lastUsed(info fs.FileInfo) (time.Time, bool) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return time.Time{}, false
	}
	return time.Unix(stat.Atim.Unix()), true
}
