package perf

import (
	"slices"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/module"
)

// A recording holds paths, and by now a path may name another file: the program
// has been rebuilt, or it ran in a container. The wrong file would give wrong
// frames, so this file works out which one ran. There are three kinds of evidence.
//
//   - A build ID in a mapping's own record (perf record --buildid-mmap). The kernel
//     read it from the mapped file, so it is right.
//   - The inode in a mapping's record. It is right too, but means something only
//     on the machine that made the recording.
//   - The recording's list of build IDs. It holds only what perf found at each path
//     when it had finished. For a container that had exited, that is the host's file.
//
// The cases of choose are the rows of the table under "Finding the files that ran"
// in docs/profiles.md.

// A choice says which file a mapping stands for. With no field set, it is whatever
// is at the recorded path.
type choice struct {
	buildID  string     // the file must have this
	livePath string     // the way to the very file, through its running process
	refusal  error      // why the file at the recorded path must not be used
	status   fileStatus // of the file at the recorded path, if that has the recorded inode
}

// chooseModule returns the module for a mapped file.
func (f *files) chooseModule(file *mappedFile) *module.Module {
	r := file.mmap
	if r.Path == source.VDSOName {
		return f.vdsoModule(r)
	}
	c := f.choose(r, file.launchedByPerf)
	if c.buildID == "" {
		f.offerExecutable(r.Path)
	}
	ref := f.in.Ref(r.Path, module.BuildID(c.buildID))
	ref.Fallbacks = f.cachePaths(c.buildID, "elf")
	if r.BuildID != "" {
		ref.Fallbacks = append(ref.Fallbacks, source.ProcessRoot(r.PID)+r.Path)
	}

	// Options.Executable and Options.Root override what the inodes say.
	userSaidWhere := len(ref.First) > 0 || ref.Root != ""
	if userSaidWhere {
		return f.in.Module(ref)
	}
	if c.refusal != nil {
		return f.in.FailedModule(ref, c.refusal)
	}
	file.status = c.status
	if c.livePath != "" {
		ref.First = []string{c.livePath}
		ref.Root = source.ProcessRoot(r.PID) // its debug files are there too
	}
	if f.isLive() {
		return f.openAtOnce(ref)
	}
	if f.isStream() && c.status.modified.After(f.opened) {
		// The module that the Input has for this path may be of earlier contents.
		return bridge.ModuleOf(bridge.StoreOf(f.in.Store).Handle(ref))
	}
	return f.in.Module(ref)
}

// choose weighs the evidence, from the most trusted down.
func (f *files) choose(r *perfdata.Mmap, launchedByPerf bool) choice {
	if r.BuildID != "" {
		return choice{buildID: r.BuildID}
	}
	if r.Inode.Number == 0 || f.in.Options.Confine {
		// An old kernel records no inode, and a confined recording may not be compared
		// with this machine's. So there is only the list.
		return choice{buildID: f.bestListedID(r.Path)}
	}
	atPath, exists := statFile("", r.Path)
	if exists && atPath.isInode(r.Inode) {
		f.sawOwnInode = true
		return f.chooseSameInode(r.Path, atPath)
	}

	// A recording that was cut off has no host name. It is taken for this
	// machine's if the file at the path is at least on the recorded device.
	seemsLocal := f.header.Hostname == "" && exists && atPath.isOnDevice(r.Inode)
	if !f.isOfThisMachine() && !seemsLocal {
		// Another machine's inodes say nothing.
		if exists {
			f.warnIfUnchecked(r.Path)
		}
		return choice{buildID: f.bestListedID(r.Path)}
	}

	// From here on, the path no longer leads to the file that ran.
	if live := liveFile(r); live != "" {
		return choice{buildID: f.buildIDAt(live), livePath: live}
	}
	ids := f.listedIDs[r.Path]
	if exists && f.perfMayHaveListed(atPath, launchedByPerf) {
		ids = f.withoutIDOf(r.Path, ids)
	}
	switch {
	case len(ids) == 1:
		return choice{buildID: ids[0]} // perf read it from the file that ran
	case exists:
		return refuse(r.Path, "the recording has another inode, so that one was in a container or has been replaced")
	}
	return choice{} // it will be reported as missing
}

// chooseSameInode decides for a path that still has the recorded inode. The file may
// have been rewritten in place. A listed build ID will show that; without one, only
// the file's time can.
func (f *files) chooseSameInode(path string, atPath fileStatus) choice {
	id := f.bestListedID(path)
	if id == "" && f.isAfterRecording(atPath.modified) {
		return refuse(path, "it was rewritten after the recording")
	}
	if f.isAfterRecording(atPath.modified) {
		return choice{buildID: id} // perf listed it before that
	}
	return choice{buildID: id, status: atPath}
}

// perfMayHaveListed reports whether perf can have read the file that is now at a
// path in place of the one that ran, and so have listed the wrong build ID.
func (f *files) perfMayHaveListed(atPath fileStatus, launchedByPerf bool) bool {
	if f.isAfterRecording(atPath.created) {
		return false // it was not there yet
	}
	if launchedByPerf {
		// perf's own command is in no container, so perf saw the same files as it
		// did, unless this one took the place of the other while perf ran.
		return atPath.created.After(f.recording.created)
	}
	return true
}

// isAfterRecording reports whether t is known to be after the recording's end.
func (f *files) isAfterRecording(t time.Time) bool {
	end := f.recording.modified
	return !end.IsZero() && t.After(end)
}

// bestListedID returns the build ID listed for a path, or "". A path has several if
// containers had other files there; then it prefers that of this machine's file.
func (f *files) bestListedID(path string) string {
	ids := f.listedIDs[path]
	if len(ids) == 0 {
		return ""
	}
	if len(ids) > 1 {
		onHost := f.buildIDAt(path)
		for _, id := range ids {
			if objfile.BuildIDMatches(onHost, id) {
				return id
			}
		}
	}
	return ids[0]
}

// withoutIDOf returns a copy of ids without the build ID of this machine's file at path.
func (f *files) withoutIDOf(path string, ids []string) []string {
	onHost := f.buildIDAt(path)
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return objfile.BuildIDMatches(onHost, id) })
}

// buildIDAt returns the build ID of this machine's file at path, or "".
func (f *files) buildIDAt(path string) string {
	open := f.in.Module
	if f.isLive() {
		open = f.openAtOnce
	}
	id, _ := source.BuildIDOf(open(objfile.Ref{Path: path}))
	return id
}

// warnIfUnchecked warns, once, that nothing vouches for this machine's file at path.
func (f *files) warnIfUnchecked(path string) {
	isVouchedFor := len(f.listedIDs[path]) > 0 || f.in.Options.Root != ""
	if isVouchedFor || f.warnedOfUnchecked {
		return
	}
	f.warnedOfUnchecked = true
	f.in.Warnf("the recording has no build ID for %s and may be from another machine, so this machine's files "+
		"are used unchecked: give a sysroot, or record with --buildid-mmap", path)
}

// offerExecutable is for a file that has no build ID. If it is the recording's first
// and is gone, Options.Executable stands for it even under another name.
func (f *files) offerExecutable(path string) {
	isFirst := f.firstModule == nil
	if !isFirst || !f.in.HasExecutable() || f.in.IsExecutable(path, "") {
		return
	}
	if _, exists := statFile(f.in.Options.Root, path); !exists {
		f.in.SetMainProgram(path)
	}
}

func refuse(path, why string) choice { return choice{refusal: wrongFileError{path, why}} }

// A wrongFileError is a module.ErrMismatch that rests on other evidence than a build ID.
type wrongFileError struct{ path, why string }

func (e wrongFileError) Error() string { return e.path + ": not the file that ran: " + e.why }

func (wrongFileError) Unwrap() error { return module.ErrMismatch }
