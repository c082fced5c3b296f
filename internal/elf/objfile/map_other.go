//go:build !unix

package objfile

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	hostMapsFiles      = false
	openWithoutWaiting = 0
)

// Map reads all of f, where a Unix host would map it.
func Map(f *os.File) (data []byte, unmap func(), err error) {
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	data = make([]byte, info.Size())
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, info.Size()), data); err != nil {
		return nil, nil, &fs.PathError{Op: "read", Path: f.Name(), Err: err}
	}
	return data, func() {}, nil
}

// identifyFile returns the part of a fileID that stays when the file is rewritten.
func identifyFile(path string, _ fs.FileInfo) fileID {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return fileID{path: path}
}
