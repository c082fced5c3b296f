package debuginfod

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A cache is a folder in the layout of elfutils:
//
//	BUILDID/debuginfo, BUILDID/executable   the files; an empty one records a miss
//	cache_miss_s, max_unused_age_s, ...     settings, each a number of seconds
//
// All access goes through an os.Root, so no link in it leads outside.
type cache struct {
	dir  string
	root *os.Root
}

// A setting is a control file of debuginfod-client-config(7).
type setting struct {
	name     string
	fallback time.Duration
}

var (
	missAge       = setting{"cache_miss_s", 10 * time.Minute}
	unusedAge     = setting{"max_unused_age_s", 7 * 24 * time.Hour}
	cleanInterval = setting{"cache_clean_interval_s", 24 * time.Hour}
)

// partialInfix marks a download that is not finished.
const partialInfix = ".partial-"

func openCache(dir string) (c *cache, err error) {
	if dir == "" {
		if dir, err = defaultCacheDir(); err != nil {
			return nil, err
		}
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &cache{dir, root}, err
}

func (c *cache) close() { _ = c.root.Close() } // a folder has nothing to flush

func (c *cache) path(req request) string { return filepath.Join(c.dir, req.name()) }

// regular describes name if it is a regular file, and otherwise returns nil.
func (c *cache) regular(name string) fs.FileInfo {
	if info, err := c.root.Lstat(name); err == nil && info.Mode().IsRegular() {
		return info
	}
	return nil
}

func (c *cache) read(s setting) time.Duration {
	const maxSettingBytes = 64
	if info := c.regular(s.name); info == nil || info.Size() > maxSettingBytes {
		return s.fallback
	}
	text, _ := c.root.ReadFile(s.name) // nothing is no number
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || seconds < 0 {
		return s.fallback
	}
	return time.Duration(min(seconds, math.MaxInt64/int64(time.Second))) * time.Second
}

// A state is what the cache knows of a file.
type state int

const (
	unknown state = iota
	present
	missing
)

func (c *cache) lookup(req request) state {
	info := c.regular(req.name())
	if info == nil {
		return unknown
	}
	if info.Size() == 0 {
		if time.Since(info.ModTime()) < c.read(missAge) {
			return missing
		}
		_ = c.root.Remove(req.name()) // else the miss is only asked about again
		return unknown
	}
	// Other programs fill this cache too, and not all of them check.
	f, err := c.root.Open(req.name())
	if err != nil {
		return unknown
	}
	defer func() { _ = f.Close() }()
	if verify(f, req) != nil {
		return unknown
	}
	// Cleaning goes by access time, which a file system may not keep by itself.
	if used, ok := lastUsed(info); ok && time.Since(used) > time.Hour {
		_ = c.root.Chtimes(req.name(), time.Now(), time.Time{})
	}
	return present
}

// create makes a new file in req's folder.
func (c *cache) create(req request, name string) (*os.File, error) {
	if err := c.root.MkdirAll(string(req.id), 0o700); err != nil {
		return nil, err
	}
	return c.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// rememberMiss never replaces a file that another process has just stored.
func (c *cache) rememberMiss(req request) {
	if f, err := c.create(req, req.name()); err == nil {
		_ = f.Close() // a lost miss costs one more request
	}
}

// store gives req's name to what write writes, if that is the right file.
func (c *cache) store(req request, write func(io.Writer) error) (err error) {
	partial := req.name() + partialInfix + rand.Text()
	f, err := c.create(req, partial)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = c.root.Remove(partial) // else cleaning takes it
		}
	}()
	if err = write(f); err == nil {
		err = verify(f, req)
	}
	if err == nil {
		err = f.Sync() // a crash must not leave the name on half the bytes
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return c.root.Rename(partial, req.name())
}

// cleanIfDue removes the files that have not been used for unusedAge, once in
// each cleanInterval. The time of that setting's file is that of the last round.
// Whatever fails is left for the next.
func (c *cache) cleanIfDue() {
	info := c.regular(cleanInterval.name)
	if info == nil {
		for _, s := range []setting{cleanInterval, unusedAge, missAge} {
			if f, err := c.root.OpenFile(s.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
				_, _ = f.WriteString(strconv.Itoa(int(s.fallback.Seconds())))
				_ = f.Close()
			}
		}
		return
	}
	now := time.Now()
	if now.Sub(info.ModTime()) < c.read(cleanInterval) || c.root.Chtimes(cleanInterval.name, now, now) != nil {
		return
	}
	cutoff := now.Add(-c.read(unusedAge))
	folders, _ := fs.ReadDir(c.root.FS(), ".")
	for _, folder := range folders {
		if folder.IsDir() && isBuildID(folder.Name()) {
			c.cleanFolder(folder.Name(), cutoff)
		}
	}
}

// cleanFolder removes only the kinds of file that this package writes.
func (c *cache) cleanFolder(folder string, cutoff time.Time) {
	files, _ := fs.ReadDir(c.root.FS(), folder)
	removed := 0
	for _, file := range files {
		name := folder + "/" + file.Name()
		artifact, _, partial := strings.Cut(file.Name(), partialInfix)
		info := c.regular(name)
		if info == nil || !isArtifact(artifact) || partial && time.Since(info.ModTime()) < time.Hour {
			continue
		}
		if used, ok := lastUsed(info); ok && used.Before(cutoff) && c.root.Remove(name) == nil {
			removed++
		}
	}
	if removed > 0 && removed == len(files) {
		_ = c.root.Remove(folder)
	}
}
