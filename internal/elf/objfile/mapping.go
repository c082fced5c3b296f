package objfile

import (
	"fmt"
	"io/fs"
	"os"
	"sync"

	"example.com/unspool/internal/tables/index"
)

// A fileID tells files apart, and usually one version of a file from the next.
type fileID struct {
	device, inode uint64
	path          string // set only where the host has no inodes
	size, mtime   int64
	imageAt       int64 // see Ref.ImageAt
}

// withImageAt returns the ID of the image at an offset in the file.
func (id fileID) withImageAt(offset int64) fileID {
	id.imageAt = offset
	return id
}

// A mapping is a parsed file that is mapped into memory.
type mapping struct {
	*ELF
	id fileID
	watch
	unmap func() // may be called more than once
}

// mapFile maps and parses the file at p. Touch its bytes only under Guard.
func mapFile(p rootedPath) (*mapping, error) { return mapImage(p, 0) }

// mapImage is mapFile for the image at an offset in the file.
func mapImage(p rootedPath, offset int64) (*mapping, error) {
	f, id, err := openWithID(p)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return mapOpenFile(f, id.withImageAt(offset))
}

func openWithID(p rootedPath) (*os.File, fileID, error) {
	f, err := OpenIn(p.root, p.path)
	if err != nil {
		return nil, fileID{}, err
	}
	info, err := f.Stat()
	if err != nil {
		_ = f.Close()
		return nil, fileID{}, err
	}
	return f, fileIDOf(f.Name(), info), nil
}

func fileIDOf(path string, info fs.FileInfo) fileID {
	id := identifyFile(path, info)
	id.size = info.Size()
	id.mtime = info.ModTime().UnixNano()
	return id
}

// mapOpenFile maps and parses f, which had that ID when it was opened.
func mapOpenFile(f *os.File, id fileID) (*mapping, error) {
	data, unmap, err := Map(f)
	if err != nil {
		return nil, err
	}
	m := &mapping{id: id, unmap: unmap}
	m.mapped, m.statPath = data[min(id.imageAt, int64(len(data))):], f.Name()
	if err := Guard(func() error { return m.parse(f) }); err != nil {
		m.unmap()
		return nil, nameFault(f.Name(), err)
	}
	return m, nil
}

// parse starts to watch the file, and reads its headers. The caller must be guarded.
func (m *mapping) parse(f *os.File) error {
	before, err := f.Stat()
	if err != nil {
		return err
	}
	m.stamp = stampOf(before)
	// An index's fingerprint holds a checksum of all of it, so it needs no other defence.
	// Copying one would take longer than opening it.
	isIndex := index.Recognize(m.mapped)
	m.settled.Store(!hostMapsFiles || isIndex)
	if !m.hasRested() {
		awaitWriter(f)
	}
	data := m.mapped
	if m.shouldCopy() && !isIndex {
		data = m.takeCopy()
	} else if err := m.addCanary(f); err != nil {
		return err
	}
	m.ELF, err = parseFile(f.Name(), data)
	if err != nil {
		return err
	}
	m.fingerprint = fingerprintOf(data, m.BuildID)
	m.isLowRisk = m.fingerprint.buildIDAt != 0 && !m.isRecent()

	after, err := f.Stat()
	if err != nil {
		return err
	}
	if fileIDOf(f.Name(), after) != m.id.withImageAt(0) || int64(len(data)) != m.id.size-m.id.imageAt {
		return fmt.Errorf("%s: %w: it is being written", f.Name(), ErrChanged)
	}
	return nil
}

func (m *mapping) addCanary(f *os.File) error {
	c, err := newCanary(f, int(m.id.imageAt)+len(m.mapped))
	if err != nil {
		return err
	}
	unmapFile := m.unmap
	m.unmap = sync.OnceFunc(func() {
		c.unmap()
		unmapFile()
	})
	m.canary = c
	m.canary.arm()
	return nil
}

// cost returns the bytes that a Store is charged for m itself.
func (m *mapping) cost() int64 {
	if m.isCopied() {
		return copyCost + int64(len(m.data))
	}
	return mappingCost
}
