//go:build !linux

package objfile

import (
	"io/fs"
	"os"
)

// A canary needs Linux. Here it never dies.
type canary struct{}

func newCanary(*os.File, int) (canary, error) { return canary{}, nil }

func (canary) arm()          {}
func (canary) isAlive() bool { return true }
func (canary) unmap()        {}

func awaitWriter(*os.File) {}

func stampOf(info fs.FileInfo) inodeStamp {
	return inodeStamp{changed: info.ModTime(), mode: info.Mode()}
}

// descriptorLimit is zero, because only a file in Linux's /proc needs one kept.
func descriptorLimit() uint64 { return 0 }
