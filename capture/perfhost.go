package capture

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/source/procmaps"
)

// What this machine can tell of a recording that was made on it. Off Linux
// none of these files exist, and no recording is taken to be local.

// A fileStatus is what tells a file of this machine from one that was recorded.
type fileStatus struct {
	inode             perfdata.Inode
	created, modified time.Time
	// virtual says that the file system shows users another device than the
	// kernel records, as overlayfs and btrfs do.
	virtual bool
}

func statFile(root, path string) (fileStatus, bool) {
	f, err := objfile.OpenIn(root, path)
	if err != nil {
		return fileStatus{}, false
	}
	defer func() { _ = f.Close() }()
	return statOpened(f), true
}

// is reports whether s is the recorded file. A file system soon reuses an
// inode's number, but with a new generation.
func (s fileStatus) is(recorded perfdata.Inode) bool {
	if s.virtual { // overlayfs may put the layer in the upper bits
		return uint32(s.inode.Number) == uint32(recorded.Number)
	}
	// Unlike the device it survives a reboot. perf gives 0 or 1 in the records it makes up.
	if s.inode.Generation != 0 && recorded.Generation > 1 {
		return s.inode.Number == recorded.Number && s.inode.Generation == recorded.Generation
	}
	return s.inode.Number == recorded.Number && s.onDevice(recorded)
}

func (s fileStatus) onDevice(recorded perfdata.Inode) bool {
	return s.inode.Number != 0 && s.inode.Major == recorded.Major && s.inode.Minor == recorded.Minor
}

func processRoot(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/root" }

// liveFile returns a path to a mapping's file through its process, if that still runs.
func liveFile(r *perfdata.Mmap) string {
	for _, path := range []string{processRoot(r.PID) + r.Path, fmt.Sprintf("/proc/%d/map_files/%x-%x", r.PID, r.Start, r.Start+r.Len)} {
		if s, ok := statFile("", path); ok && s.is(r.Inode) {
			return path
		}
	}
	return ""
}

// stillRuns reports whether the process with an ID is running a program.
func stillRuns(pid int, program string) bool {
	target, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	return err == nil && strings.TrimSuffix(target, deletedSuffix) == strings.TrimSuffix(program, deletedSuffix)
}

// innerPID returns the ID by which a process knows itself.
func innerPID(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "\nNStgid:")
	line, _, _ = strings.Cut(line, "\n")
	if inner, err := strconv.Atoi(line[strings.LastIndexByte(line, '\t')+1:]); err == nil {
		return inner
	}
	return pid
}

// thisMachine returns the host name and the kernel's release, if that is Linux.
var thisMachine = sync.OnceValues(func() (name, release string) {
	read := func(path string) string {
		data, _ := os.ReadFile(path)
		return strings.TrimSpace(string(data))
	}
	return read("/proc/sys/kernel/hostname"), read("/proc/sys/kernel/osrelease")
})

// kernelBuildID returns the build ID of the running kernel, or "".
var kernelBuildID = sync.OnceValue(func() string {
	notes, _ := os.ReadFile("/sys/kernel/notes")
	return objfile.BuildIDIn(notes, 4)
})

// ownVDSO returns a copy of this process's vDSO, or nil.
var ownVDSO = sync.OnceValue(func() []byte {
	maps, _ := os.ReadFile("/proc/self/maps")
	for row, err := range procmaps.Rows(strings.NewReader(string(maps))) {
		if err != nil || row.Path != vdsoName {
			continue
		}
		memory, err := os.Open("/proc/self/mem")
		if err != nil {
			return nil
		}
		defer func() { _ = memory.Close() }()
		image, _ := io.ReadAll(io.NewSectionReader(memory, int64(row.Start), int64(row.End-row.Start)))
		return image
	}
	return nil
})
