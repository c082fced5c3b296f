package source

import (
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// DeletedSuffix is what the kernel adds to the path of a mapped file that has
// been deleted or replaced.
const DeletedSuffix = " (deleted)"

// TrimDeleted returns a recorded path without its DeletedSuffix.
func TrimDeleted(recorded string) string { return strings.TrimSuffix(recorded, DeletedSuffix) }

// Locate resolves a path that is relative to the capture. The result is under LocateRoot.
func (in *Input) Locate(recorded string) string {
	if path.IsAbs(recorded) || filepath.IsAbs(recorded) {
		return recorded
	}
	if in.Options.Confine {
		return filepath.Join(in.dirInRoot(), recorded)
	}
	return filepath.Join(in.Dir, recorded)
}

// Absolute is filepath.Abs, but keeps the path if there is no working directory.
func Absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// SameFile reports whether two paths lead to one file.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// ProcessRoot returns the way to a running process's root directory, which is
// its container's if it has one.
func ProcessRoot(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/root" }
