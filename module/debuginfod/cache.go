package debuginfod

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/unspool/internal/elf/objfile"
)

// A cache is a directory in the layout of elfutils:
//
//	BUILDID/debuginfo, BUILDID/executable   the files; an empty one records a miss
//	BUILDID/debuginfo.verified, ...         ours alone; see verifySections
//	cache_miss_s, max_unused_age_s, ...     settings, each a number of seconds
//
// All access goes through an os.Root, so no link in it leads outside.
type cache struct {
	dir  string
	root *os.Root
}

// partialInfix marks a download that is not finished.
const partialInfix = ".partial-"

// openCache creates dir if need be. An empty dir means the default one.
func openCache(dir string) (*cache, error) {
	var err error
	if dir == "" {
		dir, err = defaultCacheDir()
		if err != nil {
			return nil, err
		}
	}
	// The paths that Fetch returns must outlast a change of working directory.
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &cache{dir: dir, root: root}, nil
}

func (c *cache) close() { _ = c.root.Close() } // a directory has nothing to flush

func (c *cache) path(req request) string { return filepath.Join(c.dir, req.name()) }

// statRegular describes name if it is a regular file, and otherwise returns nil.
func (c *cache) statRegular(name string) fs.FileInfo {
	if info, err := c.root.Lstat(name); err == nil && info.Mode().IsRegular() {
		return info
	}
	return nil
}

// A state is what the cache knows of a file.
type state int

const (
	unknown state = iota // the servers must be asked
	present              // the cache has the file, and it is the right one
	missing              // no server had it a short while ago
)

func (c *cache) lookup(req request) state {
	info := c.statRegular(req.name())
	if info == nil {
		return unknown
	}
	if info.Size() == 0 {
		if time.Since(info.ModTime()) < c.read(missAge) {
			return missing
		}
		_ = c.root.Remove(req.name()) // if this fails, the servers are only asked more often
		return unknown
	}
	// Other programs fill this cache too, and not all of them check.
	f, err := c.root.Open(req.name())
	if err != nil {
		return unknown
	}
	defer func() { _ = f.Close() }()
	if err := c.verify(f, req); err != nil {
		if errors.Is(err, objfile.ErrDamaged) {
			_ = c.root.Remove(req.name()) // if this fails, it is refused again next time
		}
		return unknown
	}
	// Cleaning goes by access time, which a file system may not keep by itself.
	if used, ok := lastUsed(info); ok && time.Since(used) > time.Hour {
		_ = c.root.Chtimes(req.name(), time.Now(), time.Time{})
	}
	return present
}

// create makes a new file in req's directory.
func (c *cache) create(req request, name string) (*os.File, error) {
	if err := c.root.MkdirAll(string(req.id), 0o700); err != nil {
		return nil, err
	}
	return c.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// replace makes name a new file that holds text. It does not write through a link.
func (c *cache) replace(name, text string) error {
	_ = c.root.Remove(name) // if it stays, the next call fails
	f, err := c.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// rememberMiss never replaces a file that another process has just stored.
func (c *cache) rememberMiss(req request) {
	if f, err := c.create(req, req.name()); err == nil {
		_ = f.Close() // a lost miss costs one more request
	}
}

// store lets write fill a temporary file, and gives it req's name if it is the right one.
func (c *cache) store(req request, write func(io.Writer) error) (err error) {
	partial := req.name() + partialInfix + rand.Text()
	f, err := c.create(req, partial)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = c.root.Remove(partial) // if this fails, cleaning removes it later
		}
	}()
	err = write(f)
	if err == nil {
		err = c.verify(f, req)
	}
	if err == nil {
		err = f.Sync() // a crash must not leave the name on half the bytes
	}
	err = errors.Join(err, f.Close())
	if err != nil {
		return err
	}
	return c.root.Rename(partial, req.name())
}
