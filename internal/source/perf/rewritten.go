package perf

import (
	"os"
	"time"

	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/module"
)

// A file that is written over during a recording keeps its inode, and perf lists the
// build ID of its last contents. Only time tells which mappings were of those.
//
// Records are not dated by the wall clock, but the recording's own file bounds them:
// it was made before the first record, and last written after the last sample.

// maxFirstWrite is how long after a file is made a write still counts as filling it.
const maxFirstWrite = 50 * time.Millisecond

// wallTimeOf bounds the time of a record. latest is zero if it is not known.
func (f *files) wallTimeOf(recorded uint64) (earliest, latest time.Time) {
	if f.isStream() {
		return f.opened, time.Time{} // its records may have waited in a buffer for any time
	}
	// perf gives the time 0 to the mappings that were there when it started.
	recorded = max(recorded, f.firstTime)
	earliest = f.recording.created.Add(time.Duration(recorded - f.firstTime))
	first, last := f.header.FirstSample, f.header.LastSample
	if recorded == 0 {
		recorded = first
	}
	if last == 0 || recorded > last {
		return earliest, time.Time{}
	}
	latest = f.recording.modified.Add(-time.Duration(last - recorded))
	if latest.Before(earliest) {
		earliest = latest // the file system does not keep the time of creation
	}
	return earliest, latest
}

// isStream reports whether the recording has no file, and so may still be going on.
func (f *files) isStream() bool { return f.recording.modified.IsZero() }

// isRewrittenSinceChoice reports whether a stream's file needs a new module.
func (f *files) isRewrittenSinceChoice(file *mappedFile) bool {
	if !f.isStream() || file.status.modified.IsZero() {
		return false
	}
	info, err := os.Stat(file.mmap.Path)
	return err == nil && !info.ModTime().Equal(file.status.modified)
}

// moduleAt returns the module for a mapping of file, which depends on when it was made.
func (f *files) moduleAt(file *mappedFile, r *perfdata.Mmap) *module.Module {
	written := file.status.modified
	if written.IsZero() {
		return file.module
	}
	if f.isLive() {
		if f.wasWrittenAfter(written, r.Time) {
			return f.overwrittenModule(file)
		}
		return file.module
	}
	earliest, latest := f.wallTimeOf(r.Time)
	if !written.After(earliest) {
		return file.module
	}
	if !latest.IsZero() && written.After(latest) {
		return f.overwrittenModule(file)
	}
	writtenOnce := file.status.knowsCreation && written.Sub(file.status.created) < maxFirstWrite
	if !writtenOnce && !file.warned {
		file.warned = true
		f.in.Warnf("%s was written during the recording, so samples from before that may have wrong names: "+
			"record with --buildid-mmap", r.Path)
	}
	return file.module
}

// overwrittenModule returns the module that stands for a file's earlier contents.
func (f *files) overwrittenModule(file *mappedFile) *module.Module {
	if file.overwritten == nil {
		refusal := wrongFileError{file.mmap.Path, "it was rewritten during the recording"}
		file.overwritten = f.in.FailedModule(f.in.Ref(file.mmap.Path, ""), refusal)
	}
	return file.overwritten
}
