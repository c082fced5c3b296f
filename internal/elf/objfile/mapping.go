package objfile

import "os"

// A fileID tells files apart, and usually one version of a file from the next.
type fileID struct {
	device, inode uint64
	path          string // set only where the host has no inodes
	size, mtime   int64
}

// A mapping is a parsed file that is mapped into memory.
type mapping struct {
	*ELF
	id          fileID
	fingerprint fingerprint
	unmap       func() // may be called more than once
}

// mapFile maps and parses the file at p. Touch its bytes only under Guard.
func mapFile(p rootedPath) (*mapping, error) {
	f, id, err := openWithID(p)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return mapOpenFile(f, id)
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
	id := identifyFile(f.Name(), info)
	id.size = info.Size()
	id.mtime = info.ModTime().UnixNano()
	return f, id, nil
}

func mapOpenFile(f *os.File, id fileID) (*mapping, error) {
	data, unmap, err := Map(f)
	if err != nil {
		return nil, err
	}
	m := &mapping{id: id, unmap: unmap}
	err = Guard(func() error {
		parsed, err := Parse(f.Name(), data)
		if err != nil {
			return err
		}
		m.ELF = parsed
		m.fingerprint = fingerprintOf(data, parsed.BuildID)
		return nil
	})
	if err != nil {
		unmap()
		return nil, nameFault(f.Name(), err)
	}
	return m, nil
}
