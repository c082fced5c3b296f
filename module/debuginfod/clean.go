package debuginfod

import (
	"io/fs"
	"strings"
	"time"
)

// cleanIfDue removes the files that have not been used for unusedAge, once in
// each cleanInterval. The modification time of that setting's file is the time of
// the last round. Whatever fails is left for the next.
func (c *cache) cleanIfDue() {
	lastRound := c.statRegular(cleanInterval.name)
	if lastRound == nil {
		c.writeDefaultSettings() // the cache is new, and its first interval starts now
		return
	}
	now := time.Now()
	if now.Sub(lastRound.ModTime()) < c.read(cleanInterval) {
		return
	}
	if err := c.root.Chtimes(cleanInterval.name, now, now); err != nil {
		return // a round that cannot be recorded would be repeated for every download
	}
	cutoff := now.Add(-c.read(unusedAge))
	entries, _ := fs.ReadDir(c.root.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() && isBuildID(entry.Name()) {
			c.cleanDir(entry.Name(), cutoff)
		}
	}
}

// cleanDir removes the stale files of one build ID, and the directory if that empties it.
func (c *cache) cleanDir(dir string, cutoff time.Time) {
	files, _ := fs.ReadDir(c.root.FS(), dir)
	removed := 0
	for _, file := range files {
		name := dir + "/" + file.Name()
		info := c.statRegular(name)
		if info == nil || !isStale(info, cutoff) {
			continue
		}
		if err := c.root.Remove(name); err == nil {
			removed++
		}
	}
	if removed > 0 && removed == len(files) {
		_ = c.root.Remove(dir)
	}
}

// isStale reports whether a file is of a kind that this package writes, and was last
// used before cutoff. Other programs keep other kinds in the same cache.
func isStale(file fs.FileInfo, cutoff time.Time) bool {
	artifact, _, isPartial := strings.Cut(file.Name(), partialInfix)
	mayBeDownloading := isPartial && time.Since(file.ModTime()) < time.Hour
	if !isArtifact(artifact) || mayBeDownloading {
		return false
	}
	used, known := lastUsed(file)
	return known && used.Before(cutoff)
}
