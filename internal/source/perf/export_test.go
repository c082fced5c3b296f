package perf

import "example.com/unspool/internal/source/perf/perfdata"

// Most tests are in package perf_test, so that they can read through package capture.

const LingeringThreads = lingeringThreads

var (
	ThisMachine  = thisMachine
	HostKallsyms = &hostKallsyms
)

func InodeAt(path string) perfdata.Inode {
	status, _ := statFile("", path)
	return status.inode
}
