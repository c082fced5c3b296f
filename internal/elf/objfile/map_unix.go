//go:build unix

package objfile

import (
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// hostMapsFiles says that a later write to a file shows in what Map returned.
const hostMapsFiles = true

// openWithoutWaiting keeps open from blocking on a FIFO, or taking over a terminal.
const openWithoutWaiting = unix.O_NONBLOCK | unix.O_NOCTTY

// Map maps all of f for reading. The mapping outlives f, and unmap may be
// called more than once. Touch the bytes only under [Guard].
func Map(f *os.File) (data []byte, unmap func(), err error) {
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	if info.Size() == 0 {
		return nil, func() {}, nil
	}
	data, err = unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return data, sync.OnceFunc(func() { _ = unix.Munmap(data) }), nil
}

// identifyFile returns the part of a fileID that stays when the file is rewritten.
func identifyFile(path string, info fs.FileInfo) fileID {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return fileID{device: uint64(st.Dev), inode: st.Ino} //nolint:unconvert // Dev is narrower on macOS
	}
	return fileID{path: path}
}
