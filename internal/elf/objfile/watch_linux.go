package objfile

import (
	"encoding/binary"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A canary is a private page of a file, with a word of ours written over it. When
// Linux truncates a file it discards even such pages (truncate_pagecache), so the
// word is gone for good, whatever is written afterwards. The zero canary never dies.
type canary struct {
	page []byte
	word uint64
}

// newCanary maps the last page of f, which has size bytes. Arm it under a guard.
func newCanary(f *os.File, size int) (canary, error) {
	pageSize := os.Getpagesize()
	lastPage := max(size-1, 0) / pageSize * pageSize
	page, err := unix.Mmap(int(f.Fd()), int64(lastPage), pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	if err != nil {
		return canary{}, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return canary{page: page, word: rand.Uint64()}, nil
}

func (c *canary) arm() { binary.LittleEndian.PutUint64(c.page, c.word) }

func (c *canary) isAlive() bool { return c.page == nil || binary.LittleEndian.Uint64(c.page) == c.word }

func (c canary) unmap() {
	if c.page != nil {
		_ = unix.Munmap(c.page)
	}
}

// awaitWriter returns once a write to f that has begun has ended. A write sets the
// file's times first, so stat cannot show that it is still under way. It holds the
// inode's lock, which ext4 and others also take to look for data.
func awaitWriter(f *os.File) { _, _ = unix.Seek(int(f.Fd()), 0, unix.SEEK_DATA) }

func stampOf(info fs.FileInfo) inodeStamp {
	st := info.Sys().(*syscall.Stat_t)
	links := uint64(st.Nlink) //nolint:unconvert // narrower on some hosts
	return inodeStamp{changed: time.Unix(st.Ctim.Unix()), links: links, mode: info.Mode()}
}

// descriptorLimit returns how many files the process may have open.
func descriptorLimit() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // zero is the safe answer
	return limit.Cur
}
