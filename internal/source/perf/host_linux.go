package perf

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source/perf/perfdata"
)

// fsIocGetVersion is FS_IOC_GETVERSION, which gives an inode's generation.
const fsIocGetVersion = 0x80087601

// statOpened returns as much of the status as the file system gives.
func statOpened(f *os.File) (s fileStatus) {
	fd := int(f.Fd())
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return s
	}
	device := uint64(stat.Dev) //nolint:unconvert // narrower on some hosts
	s.inode = perfdata.Inode{Major: unix.Major(device), Minor: unix.Minor(device), Number: stat.Ino}
	s.modified = time.Unix(stat.Mtim.Unix())

	// Not every file system keeps the time of creation.
	s.created = s.modified
	var extended unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &extended) == nil && extended.Mask&unix.STATX_BTIME != 0 {
		s.created = time.Unix(extended.Btime.Sec, int64(extended.Btime.Nsec))
		s.knowsCreation = true
	}

	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return s
	}
	switch uint32(fs.Type) {
	case unix.OVERLAYFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		s.virtualDevice = true
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		// The call writes an int, but is declared to take a long.
		if generation, err := unix.IoctlGetInt(fd, fsIocGetVersion); err == nil {
			s.inode.Generation = uint64(uint32(generation))
		}
	}
	return s
}
