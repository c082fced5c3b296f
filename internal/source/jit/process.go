package jit

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/module"
)

// PerfMapName returns the name that a process gives its perf map, in /tmp.
func PerfMapName(pid int) string { return fmt.Sprintf("perf-%d.map", pid) }

// LivePerfMapPlace returns where the perf map of a running process is: in its own
// /tmp, under the ID that it has in its container.
func LivePerfMapPlace(pid int) Place {
	return Place{Root: source.ProcessRoot(pid), Path: "/tmp/" + PerfMapName(innerPID(pid))}
}

// innerPID returns the ID by which a process knows itself. The line NStgid has
// its ID in each PID namespace, with the innermost last.
func innerPID(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, line, _ := strings.Cut(string(status), "\nNStgid:")
	line, _, _ = strings.Cut(line, "\n")
	if inner, err := strconv.Atoi(line[strings.LastIndexByte(line, '\t')+1:]); err == nil {
		return inner
	}
	return pid
}

// WithLivePerfMap returns space with the code that has no file named by the perf
// map of a running process. If that map is damaged, warn is told.
func WithLivePerfMap(space *module.Space, pid int, warn func(error)) *module.Space {
	if !hasAnonymousCode(space) {
		return space
	}
	code := Code{names: NewPerfMap(LivePerfMapPlace(pid))}
	// Read it now, for the way into a container closes when its process exits.
	code.names.Poll(warn)
	return code.Over(space)
}
