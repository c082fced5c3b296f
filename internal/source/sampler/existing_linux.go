package sampler

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/source/procmaps"
)

// describeExisting returns the records that the kernel would have sent for a process's
// threads and code, had it been sampled from its start.
func describeExisting(pid int) (records []waitingRecord, err error) {
	add := func(r perfdata.Record) {
		records = append(records, waitingRecord{Decoded: perfdata.Decoded{Record: r}})
	}
	tids, err := ptrace.Threads(pid)
	if err != nil {
		return nil, err
	}
	// A main thread that has exited before the others shows no mappings.
	living := pid
	for _, tid := range tids {
		add(&perfdata.Comm{PID: pid, TID: tid, Name: ptrace.Name(pid, tid)})
		if !ptrace.Alive(pid, living) {
			living = tid
		}
	}
	mappings, err := describeCode(pid, living)
	for _, m := range mappings {
		add(m)
	}
	return records, err
}

// describeCode returns a record for each executable mapping that a thread has now.
func describeCode(pid, tid int) (mappings []*perfdata.Mmap, err error) {
	maps, err := os.Open(fmt.Sprintf("/proc/%d/task/%d/maps", pid, tid))
	if err != nil {
		return nil, err
	}
	defer func() { _ = maps.Close() }()
	now := monotonicNow()
	for row, err := range procmaps.Rows(maps) {
		if err != nil {
			return nil, err
		}
		if !row.Executable() {
			continue
		}
		mappings = append(mappings, &perfdata.Mmap{
			Mode:   perfdata.User,
			PID:    pid,
			Time:   now,
			Start:  row.Start,
			Len:    row.End - row.Start,
			Offset: row.Offset,
			Exec:   true,
			Path:   cmp.Or(row.Path, "//anon"),
			Inode:  perfdata.Inode{Major: row.Major, Minor: row.Minor, Number: row.Inode},
		})
	}
	return mappings, nil
}

// descendantsOf returns the children of a process, their children and so on. It
// leaves out this process, which may well be a child of the shell that it samples.
func descendantsOf(pid int) []int {
	entries, _ := os.ReadDir("/proc") // Without it there is no process to attach to either.
	children := map[int][]int{}
	for _, entry := range entries {
		child, err := strconv.Atoi(entry.Name())
		if err != nil || child == os.Getpid() {
			continue
		}
		parent, _ := strconv.Atoi(ptrace.Status(child, "PPid"))
		children[parent] = append(children[parent], child)
	}
	family := []int{pid}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
		delete(children, family[i]) // IDs that were reused meanwhile could make a cycle.
	}
	return family[1:]
}
