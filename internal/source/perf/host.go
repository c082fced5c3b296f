package perf

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
)

// This file asks this machine about a recording that may have been made on it. Off
// Linux there is no /proc or /sys, and so no recording is taken to be local.

// A fileStatus is what tells a file of this machine from one that was recorded.
type fileStatus struct {
	inode             perfdata.Inode
	created, modified time.Time
	knowsCreation     bool // or else created is only a copy of modified
	// virtualDevice says that the file system shows users another device than the
	// kernel records, as overlayfs and btrfs do.
	virtualDevice bool
}

func statFile(root, path string) (status fileStatus, exists bool) {
	f, err := objfile.OpenIn(root, path)
	if err != nil {
		return fileStatus{}, false
	}
	defer func() { _ = f.Close() }()
	return statOpened(f), true
}

// isInode reports whether s is the recorded file.
func (s fileStatus) isInode(recorded perfdata.Inode) bool {
	if s.virtualDevice {
		// overlayfs may put the number of the layer in the upper bits.
		return uint32(s.inode.Number) == uint32(recorded.Number)
	}
	if s.inode.Number != recorded.Number {
		return false
	}
	// A file system soon reuses an inode's number, but with a new generation. Unlike
	// the device, that also survives a reboot. perf gives 0 or 1 in the records that it makes up.
	hasGenerations := s.inode.Generation != 0 && recorded.Generation > 1
	if hasGenerations {
		return s.inode.Generation == recorded.Generation
	}
	return s.isOnDevice(recorded)
}

func (s fileStatus) isOnDevice(recorded perfdata.Inode) bool {
	return s.inode.Number != 0 && s.inode.Major == recorded.Major && s.inode.Minor == recorded.Minor
}

// hasInode reports whether a path on this machine leads to the recorded file.
func hasInode(path string, recorded perfdata.Inode) bool {
	status, exists := statFile("", path)
	return exists && status.isInode(recorded)
}

// liveFile returns a path to a mapping's file through its process, or "" if that
// no longer runs.
func liveFile(r *perfdata.Mmap) string {
	inItsRoot := source.ProcessRoot(r.PID) + r.Path
	// This link leads even to a deleted file, but following it takes a capability.
	byAddress := fmt.Sprintf("/proc/%d/map_files/%x-%x", r.PID, r.Start, r.Start+r.Len)
	// This one takes none, and serves if the file is the program's own.
	program := fmt.Sprintf("/proc/%d/exe", r.PID)
	for _, path := range []string{inItsRoot, byAddress, program} {
		if hasInode(path, r.Inode) {
			return path
		}
	}
	return ""
}

// stillRuns reports whether the process with an ID is running a program.
func stillRuns(pid int, program string) bool {
	target, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return err == nil && source.TrimDeleted(target) == source.TrimDeleted(program)
}

// thisMachine returns the host name and the kernel's release, if that is Linux.
var thisMachine = sync.OnceValues(func() (name, release string) {
	read := func(path string) string {
		data, _ := os.ReadFile(path)
		return strings.TrimSpace(string(data))
	}
	return read("/proc/sys/kernel/hostname"), read("/proc/sys/kernel/osrelease")
})

// runningKernelBuildID returns the build ID of the running kernel, or "".
var runningKernelBuildID = sync.OnceValue(func() string {
	const noteAlignment = 4
	notes, _ := os.ReadFile("/sys/kernel/notes")
	return objfile.BuildIDIn(notes, noteAlignment)
})

// readPrefix returns what can be read of the first n bytes of a file.
func readPrefix(path string, n int64) []byte {
	file, err := objfile.OpenIn("", path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.LimitReader(file, n))
	return data
}
