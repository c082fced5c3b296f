package perf

import (
	"fmt"

	"example.com/unspool/internal/source/perf/perfdata"
)

const (
	// maxThreads limits the threads that are alive at once. Linux has no more IDs.
	maxThreads = 1 << 22

	// lingeringThreads is how many threads are kept after their exit record. A
	// thread is still sampled while the kernel tears it down.
	lingeringThreads = 256

	// launcherName is what perf calls the child that is about to run its command.
	launcherName = "perf-exec"
	// idleName is the kernel's name for process 0, which no record announces.
	idleName = "swapper"
)

// tasks are the threads and processes that are alive at a moment of a recording.
type tasks struct {
	threads   map[int]*thread
	processes map[int]*process
	exited    []*thread // the lingering ones, oldest first
	limitErr  error     // a limit has been passed, which ends the replay

	// keepExited says that samples may come at the end for any thread that there has been.
	keepExited bool
}

type thread struct {
	tid     int
	name    string
	process *process
	totals  counterTotals
	retired bool // it has exited, and no longer counts among its process's threads
}

// ownTotals returns the totals of the counters that are the thread's own.
func (t *thread) ownTotals() counterTotals {
	if t.totals == nil {
		t.totals = counterTotals{}
	}
	return t.totals
}

// thread returns a thread, which is new if no record has announced it.
func (ts *tasks) thread(pid, tid int) *thread {
	if t := ts.threads[tid]; t != nil && t.process.pid == pid {
		return t
	}
	t := ts.start(pid, tid)
	if leader := ts.threads[pid]; leader != nil {
		t.name = leader.name
	}
	if pid == 0 {
		t.name = idleName
	}
	return t
}

// start adds a thread, in the place of any that had its ID.
func (ts *tasks) start(pid, tid int) *thread {
	if ts.threads == nil {
		ts.threads = map[int]*thread{}
		ts.processes = map[int]*process{}
	}
	if ts.processes[pid] == nil {
		ts.processes[pid] = &process{pid: pid}
	}
	t := &thread{tid: tid, process: ts.processes[pid]}
	// Count the new thread first, so that forgetting the old one does not end its process.
	t.process.threadCount++
	if old := ts.threads[tid]; old != nil {
		ts.forget(old)
	}
	ts.threads[tid] = t
	if len(ts.threads) > maxThreads {
		ts.limitErr = fmt.Errorf("more than the limit of %d threads", maxThreads)
	}
	return t
}

// forget removes a thread, and its process with the last one. With keepExited, it
// only closes what the process has open.
func (ts *tasks) forget(t *thread) {
	if t.retired {
		return // a new thread has taken its ID
	}
	t.retired = true
	t.process.threadCount--
	wasLast := t.process.threadCount == 0
	if wasLast {
		t.process.closeDump()
	}
	if ts.keepExited {
		return
	}
	delete(ts.threads, t.tid)
	if wasLast {
		delete(ts.processes, t.process.pid)
	}
}

func (ts *tasks) fork(r *perfdata.Fork) {
	if r.Existing {
		// perf made this record up, and will list the process's mappings itself.
		ts.thread(r.PID, r.TID)
		return
	}
	var name string
	if parent := ts.threads[r.ParentTID]; parent != nil {
		name = parent.name
	}
	t := ts.start(r.PID, r.TID)
	t.name = name

	isNewProcess := r.PID != r.ParentPID
	if isNewProcess {
		t.process.idReused = t.process.leaderExited
		t.process.reset(addressSpace{})
		if parent := ts.processes[r.ParentPID]; parent != nil {
			t.process.addressSpace = parent.addressSpace
			t.process.inheritDump(parent)
		}
	}
}

func (ts *tasks) comm(r *perfdata.Comm) {
	t := ts.thread(r.PID, r.TID)
	if r.Exec {
		launchedByPerf := t.name == launcherName
		// Start it anew, as it may have taken the ID of a leader that has exited.
		t = ts.start(r.PID, r.TID)
		t.process.reset(addressSpace{launchedByPerf: launchedByPerf})
	}
	t.name = r.Name
}

func (ts *tasks) exit(r *perfdata.Exit) {
	if t := ts.threads[r.TID]; t != nil {
		ts.exited = append(ts.exited, t)
		if r.TID == r.PID {
			t.process.leaderExited = true
		}
	}
	if len(ts.exited) > lingeringThreads {
		ts.forget(ts.exited[0])
		ts.exited[0] = nil // or the slice would keep it from the garbage collector
		ts.exited = ts.exited[1:]
	}
}

func (ts *tasks) checkMappingLimit(proc *process) {
	if proc.mappingCount > maxMappings {
		ts.limitErr = fmt.Errorf("process %d has more than the limit of %d mappings", proc.pid, maxMappings)
	}
}
