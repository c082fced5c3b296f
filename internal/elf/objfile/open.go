package objfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Limits on a path under a root, which are those of Linux.
const (
	maxLinks = 40
	maxPath  = 4096

	shownPath = 80 // of one that is too long
)

var (
	errNotRegular = errors.New("not a regular file")
	errLinkLoop   = errors.New("too many levels of symbolic links")
	errLongPath   = fmt.Errorf("the path is longer than the limit of %d bytes", maxPath)
)

// OpenIn opens a regular file whose path is taken from untrusted input. Links
// resolve inside root, and an empty root is the host's. A FIFO, device or
// folder is refused unopened.
func OpenIn(root, path string) (*os.File, error) {
	path, err := hostPath(root, path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
	} else if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errNotRegular}
	}
	// The path may have been swapped since: do not wait, and look again.
	f, err := os.OpenFile(path, os.O_RDONLY|openWithoutWaiting, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: errNotRegular}
	}
	return f, nil
}

// hostPath returns the host's name for a path under root.
func hostPath(root, path string) (string, error) {
	if root == "" {
		return path, nil
	}
	inside, err := resolveIn(root, path)
	return filepath.Join(root, inside), err
}

// resolveIn follows the links in path as a process would whose root folder is
// root, and returns the result as seen from inside. os.Root does not serve: it
// refuses absolute links, which every sysroot has.
func resolveIn(root, path string) (string, error) {
	if root == "" {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Abs(resolved)
		}
		return filepath.Abs(path)
	}
	if len(path) > maxPath {
		return "", &fs.PathError{Op: "open", Path: path[:shownPath] + "...", Err: errLongPath}
	}
	done := string(filepath.Separator)
	for links, rest := 0, filepath.ToSlash(path); rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(done, name) // stops ".." at the root
		if next == done || name == ".." {
			done = next
			continue
		}
		target, err := linkTarget(filepath.Join(root, next))
		if err != nil {
			return "", &fs.PathError{Op: "open", Path: filepath.Join(root, filepath.Join(next, rest)), Err: errors.Unwrap(err)}
		} else if target == "" {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "open", Path: filepath.Join(root, next), Err: errLinkLoop}
		}
		if target = filepath.ToSlash(target); strings.HasPrefix(target, "/") {
			done = string(filepath.Separator)
		}
		rest = target + "/" + rest
	}
	return done, nil
}

// linkTarget returns "" for a file or folder that is there and is no link.
func linkTarget(path string) (string, error) {
	if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
		return "", err
	}
	return os.Readlink(path)
}

// A place is a path under a root.
type place struct{ root, path string }

// An identity tells files apart, and one version of a file from the next.
type identity struct {
	device, inode uint64
	path          string // where the host has no inodes
	size, mtime   int64
}

// A mapped is a parsed file that is mapped into memory.
type mapped struct {
	*ELF
	id    identity
	unmap func()
	print fingerprint
}

// mapFile maps and parses the file at p. The caller must be guarded against faults.
func mapFile(p place) (*mapped, error) {
	f, id, err := openPlace(p)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return mapOpened(f, id)
}

func openPlace(p place) (*os.File, identity, error) {
	f, err := OpenIn(p.root, p.path)
	if err != nil {
		return nil, identity{}, err
	}
	info, err := f.Stat()
	if err != nil {
		_ = f.Close()
		return nil, identity{}, err
	}
	id := locate(f.Name(), info)
	id.size, id.mtime = info.Size(), info.ModTime().UnixNano()
	return f, id, nil
}

func mapOpened(f *os.File, id identity) (*mapped, error) {
	data, unmap, err := Map(f)
	if err != nil {
		return nil, err
	}
	m := &mapped{id: id, unmap: unmap}
	err = Guard(func() (err error) {
		if m.ELF, err = Parse(f.Name(), data); err == nil {
			m.print = fingerprintOf(data, m.BuildID)
		}
		return err
	})
	if err != nil {
		unmap()
		return nil, named(f.Name(), err)
	}
	return m, nil
}
