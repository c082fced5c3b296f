package perf

import (
	"io"
	"os"
	"path/filepath"
)

// IsDirectory reports whether dir is a recording, as perf record --threads and --kcore
// make it, and not some other directory that has an entry called "data".
func IsDirectory(dir string) bool {
	path := filepath.Join(dir, "data")
	// Opening a pipe would block.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	var head [len(Magic)]byte
	_, err = io.ReadFull(f, head[:])
	return err == nil && string(head[:]) == Magic
}
