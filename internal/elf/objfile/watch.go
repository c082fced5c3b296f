package objfile

import (
	"bytes"
	"hash/maphash"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"
)

// A file that is rewritten in place changes under its mapping, and tables that were
// built from the old bytes then give wrong answers from the new. Only stat shows
// every rewrite, and it costs more than a lookup. So there are three defences.
//
//   - A small file is copied. No later write can reach the copy.
//   - After each use, a fingerprint and a canary are read. The canary shows every
//     rewrite that starts by truncating the file, as cp, ld and the shell's ">" do.
//   - Now and then, stat is asked about a file that is not copied. That shows the rest.
const (
	maxCopied = 256 << 10
	// A file that was written within recentWrite is the likeliest to be written again.
	maxCopiedIfRecent = 2 << 20
	recentWrite       = time.Minute

	// settlingTime is how long a file must rest before its copy is trusted. Until
	// then the copy may have been taken between two writes.
	settlingTime = time.Second

	// A module is asked about once in statInterval for each file that is open, up
	// to maxStatInterval. The cost then stays the same however many are in use.
	statInterval    = 100 * time.Microsecond
	maxStatInterval = 10 * time.Millisecond

	// Even the clock costs a fifth of a quick lookup. For files at low risk it is
	// read at about one use in this many.
	usesPerClockReading = 16
)

// A watch holds what shows that a mapped file is no longer as it was.
type watch struct {
	mapped      []byte // the file as it is now, even if the ELF reads a copy
	fingerprint fingerprint
	canary      canary
	stamp       inodeStamp
	statPath    string
	// isLowRisk marks an old file whose fingerprint holds its build ID. Only a patch
	// that keeps that ID can pass the fingerprint.
	isLowRisk bool
	digest    uint64      // a hash of the copy; zero if the file is not copied
	settled   atomic.Bool // there is no more need to ask stat
}

// An inodeStamp shows a rewrite after which the time of modification was set back.
type inodeStamp struct {
	changed time.Time // st_ctime, where the host gives it
	links   uint64
	mode    fs.FileMode
}

// hasUnexplainedChange reports whether the inode changed between s and later, other
// than by gaining or losing a name or a permission.
func (s inodeStamp) hasUnexplainedChange(later inodeStamp) bool {
	return !later.changed.Equal(s.changed) && later.links == s.links && later.mode == s.mode
}

func (w *watch) isCopied() bool { return w.digest != 0 }

// shouldCopy reports whether the file is cheap enough to copy, for the risk.
func (w *watch) shouldCopy() bool {
	size := len(w.mapped)
	return hostMapsFiles && (size <= maxCopied || (w.isRecent() && size <= maxCopiedIfRecent))
}

func (w *watch) isRecent() bool { return time.Since(w.stamp.changed) < recentWrite }

var digestSeed = maphash.MakeSeed()

// takeCopy returns a copy of the file. The caller must be guarded.
func (w *watch) takeCopy() []byte {
	data := bytes.Clone(w.mapped)
	w.digest = maphash.Bytes(digestSeed, data) | 1
	w.settled.Store(w.hasRested())
	return data
}

func (w *watch) hasRested() bool { return time.Since(w.stamp.changed) > settlingTime }

// looksUnchanged costs a few loads, and may fault. The caller must be guarded.
func (w *watch) looksUnchanged() bool {
	return w.fingerprint.matches(w.mapped) && w.canary.isAlive()
}

// statShowsChange asks the file system about m's file. The caller must be guarded.
func (m *mapping) statShowsChange() bool {
	info, err := os.Stat(m.statPath)
	if err != nil {
		return false // a file that has lost its name is not written to again
	}
	now := fileIDOf(m.statPath, info)
	if now.device != m.id.device || now.inode != m.id.inode {
		return false // it was replaced, and the mapping still has the old one
	}
	if now != m.id.withImageAt(0) {
		return true
	}
	if !m.isCopied() {
		return m.BuildID == "" && m.stamp.hasUnexplainedChange(stampOf(info))
	}
	if !m.hasRested() {
		return false
	}
	// Timestamps may be too coarse to show a write that closely followed another.
	if !bytes.Equal(m.data, m.mapped) {
		return true
	}
	m.settled.Store(true)
	return false
}

// isCurrent reports whether m still has the contents of f, which has the same fileID.
// The caller must be guarded.
func (m *mapping) isCurrent(f *os.File) bool {
	info, err := f.Stat()
	if err != nil || !stampOf(info).changed.Equal(m.stamp.changed) {
		return false
	}
	if m.isCopied() && !m.settled.Load() {
		return bytes.Equal(m.data, m.mapped)
	}
	return true
}

// checkUnchanged returns errFault if one of o's files was rewritten in place, and
// may fault if one was truncated. The caller must be guarded.
func (o *OpenModule) checkUnchanged() error { return o.checkFiles(statIfDue) }

// hasChanged is checkUnchanged for a caller that is not guarded, and will wait for
// stat. Only mapped bytes are touched, so any memory error is a fault on them.
func (o *OpenModule) hasChanged() bool {
	always := func() bool { return true }
	return guard(func() error { return o.checkFiles(statNow) }, always) != nil
}

// The values of checkFiles' argument.
const (
	statIfDue = false
	statNow   = true
)

func (o *OpenModule) checkFiles(mustStat bool) error {
	watched := o.watched.Load()
	if watched == nil {
		return nil // an image has no mapping
	}
	allSettled, allLowRisk := true, true
	for _, m := range *watched {
		if !m.looksUnchanged() {
			return errFault
		}
		if !m.settled.Load() {
			allSettled = false
			allLowRisk = allLowRisk && m.isLowRisk
		}
	}
	if allSettled {
		return nil
	}
	if !mustStat && !o.isStatDue(allLowRisk) {
		return nil
	}
	for _, m := range *watched {
		if !m.settled.Load() && m.statShowsChange() {
			return errFault
		}
	}
	o.postponeStat()
	return nil
}

// started is the origin of OpenModule.nextStat. The time since is the cheapest
// reading of the clock that there is.
var started = time.Now()

func (o *OpenModule) isStatDue(isLowRisk bool) bool {
	// Drawing lots needs no counter, for which goroutines would contend.
	if isLowRisk && rand.Uint32()%usesPerClockReading != 0 {
		return false
	}
	return int64(time.Since(started)) >= o.nextStat.Load()
}

func (o *OpenModule) postponeStat() {
	interval := min(time.Duration(o.store.files.Load())*statInterval, maxStatInterval)
	o.nextStat.Store(int64(time.Since(started) + interval))
}
