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
)

// shownPath is how many bytes of an overlong path an error quotes.
const shownPath = 80

var (
	errNotRegular = errors.New("not a regular file")
	errLinkLoop   = errors.New("too many levels of symbolic links")
	errLongPath   = fmt.Errorf("the path is longer than the limit of %d bytes", maxPath)
)

// A rootedPath is a path as a process sees it whose root directory is root. An
// empty root is the host's.
type rootedPath struct{ root, path string }

func onHost(path string) rootedPath { return rootedPath{path: path} }

// under joins elements into a path under root.
func under(root string, elements ...string) rootedPath {
	return rootedPath{root, filepath.Join(elements...)}
}

// withSuffix returns the path of the file whose name is p's with suffix appended.
func (p rootedPath) withSuffix(suffix string) rootedPath {
	return rootedPath{p.root, p.path + suffix}
}

// realDir returns the directory that holds the file at p once links are followed,
// as seen from p's root.
func (p rootedPath) realDir() string {
	if resolved, err := resolveIn(p.root, p.path); err == nil {
		return filepath.Dir(resolved)
	}
	return filepath.Dir(p.path)
}

// OpenIn opens a regular file whose path is taken from untrusted input. Links
// resolve inside root, and an empty root is the host's. A FIFO, device or
// directory is refused unopened, as opening one may block or have an effect.
func OpenIn(root, path string) (*os.File, error) {
	path, err := hostPath(root, path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, pathError(path, errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() {
		return nil, pathError(path, errNotRegular)
	}
	// The path may have been swapped since: do not wait, and look again.
	f, err := os.OpenFile(path, os.O_RDONLY|openWithoutWaiting, 0)
	if err != nil {
		return nil, err
	}
	info, err = f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, pathError(path, errNotRegular)
	}
	return f, nil
}

// pathError reports a failure to open path, whichever system call met it.
func pathError(path string, cause error) error {
	return &fs.PathError{Op: "open", Path: path, Err: cause}
}

// hostPath returns the host's name for a path under root.
func hostPath(root, path string) (string, error) {
	if root == "" {
		return path, nil
	}
	inside, err := resolveIn(root, path)
	return filepath.Join(root, inside), err
}

// resolveIn follows the links in path as a process would whose root directory is
// root, and returns the result as seen from inside. os.Root does not serve: it
// refuses absolute links, which every sysroot has.
func resolveIn(root, path string) (string, error) {
	if root == "" {
		return resolveOnHost(path)
	}
	if len(path) > maxPath {
		return "", pathError(path[:shownPath]+"...", errLongPath)
	}
	const top = string(filepath.Separator)
	resolved := top // has no links in it
	rest := filepath.ToSlash(path)
	links := 0
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name) // stops ".." at the root
		if next == resolved || name == ".." {
			resolved = next
			continue
		}
		target, err := linkTarget(filepath.Join(root, next))
		if err != nil {
			wanted := filepath.Join(next, rest)
			return "", pathError(filepath.Join(root, wanted), errors.Unwrap(err))
		}
		if target == "" {
			resolved = next
			continue
		}
		links++
		if links > maxLinks {
			return "", pathError(filepath.Join(root, next), errLinkLoop)
		}
		target = filepath.ToSlash(target)
		if strings.HasPrefix(target, "/") {
			resolved = top
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

func resolveOnHost(path string) (string, error) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return filepath.Abs(resolved)
	}
	return filepath.Abs(path)
}

// linkTarget returns "" for a file or directory that is there and is no link.
func linkTarget(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if info.Mode()&fs.ModeSymlink == 0 {
		return "", nil
	}
	return os.Readlink(path)
}
