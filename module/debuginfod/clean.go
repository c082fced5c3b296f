package debuginfod

import (
	"io/fs"
	"strings"
	"time"
)

// lastCleanName is the file whose modification time is that of our last round.
//
// elfutils keeps that time on cleanInterval's file. It must not be set here: elfutils
// would then skip its own round, which also removes the kinds of file that we leave.
const lastCleanName = "unspool_last_clean"

// cleanIfDue removes the files that have not been used for unusedAge, unless elfutils
// or this package has done so within cleanInterval. Whatever fails is left for the next round.
func (c *cache) cleanIfDue() {
	theirs := c.statRegular(cleanInterval.name)
	if theirs == nil {
		c.writeDefaultSettings() // the cache is new, and its first interval starts now
		return
	}
	now, interval := time.Now(), c.read(cleanInterval)
	for _, round := range []fs.FileInfo{theirs, c.statRegular(lastCleanName)} {
		if round != nil && now.Sub(round.ModTime()) < interval {
			return
		}
	}
	if err := c.replace(lastCleanName, ""); err != nil {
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
	artifact = strings.TrimSuffix(artifact, verifiedSuffix)
	mayBeDownloading := isPartial && time.Since(file.ModTime()) < time.Hour
	if !isArtifact(artifact) || mayBeDownloading {
		return false
	}
	used, known := lastUsed(file)
	return known && used.Before(cutoff)
}
