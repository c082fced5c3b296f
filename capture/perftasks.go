package capture

import (
	"fmt"
	"math"

	"example.com/unspool/internal/base/rangemap"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// Limits on what a recording keeps alive. Linux has no more thread IDs.
const (
	maxPerfThreads  = 1 << 22
	maxPerfMappings = 1 << 22 // of one process, with its generated functions
)

// launcherName is what perf calls the child that is about to run its command.
const launcherName = "perf-exec"

// lingeringThreads is how many threads are kept after their exit record. A
// thread is still sampled while the kernel tears it down.
const lingeringThreads = 256

// perfTasks are the threads and processes that are alive at a moment of a recording.
type perfTasks struct {
	threads   map[int]*perfThread
	processes map[int]*perfProcess
	exited    []*perfThread // oldest first
	err       error         // a limit has been passed
}

type perfThread struct {
	tid     int
	name    string
	process *perfProcess
	totals  map[uint64]uint64
}

// counters returns the last value of each counter that is the thread's own.
func (t *perfThread) counters() map[uint64]uint64 {
	if t.totals == nil {
		t.totals = map[uint64]uint64{}
	}
	return t.totals
}

type perfProcess struct {
	pid     int
	threads int
	perfImage
	perfMap *perfMap
	dump    *jitDump
}

// A perfImage is what fork copies and exec discards.
type perfImage struct {
	space     *module.Space
	mappings  int                    // about how many space has
	launched  bool                   // it is perf's own command, and so started among perf's mounts
	program   string                 // the first file mapped
	generated rangemap.Map[struct{}] // the parts of space that have no file
	hasCode   bool                   // space holds the bytes of generated code
	revision  int                    // of the perfFiles that space agrees with
}

// thread returns a thread, which is new if no record has announced it.
func (ts *perfTasks) thread(pid, tid int) *perfThread {
	if t := ts.threads[tid]; t != nil && t.process.pid == pid {
		return t
	}
	t := ts.start(pid, tid)
	if leader := ts.threads[pid]; leader != nil {
		t.name = leader.name
	}
	if pid == 0 {
		t.name = "swapper"
	}
	return t
}

// start adds a thread, in the place of any that had its ID.
func (ts *perfTasks) start(pid, tid int) *perfThread {
	if ts.threads == nil {
		ts.threads, ts.processes = map[int]*perfThread{}, map[int]*perfProcess{}
	}
	if ts.processes[pid] == nil {
		ts.processes[pid] = &perfProcess{pid: pid}
	}
	t := &perfThread{tid: tid, process: ts.processes[pid]}
	t.process.threads++
	if old := ts.threads[tid]; old != nil {
		ts.forget(old)
	}
	if ts.threads[tid] = t; len(ts.threads) > maxPerfThreads {
		ts.err = fmt.Errorf("more than the limit of %d threads", maxPerfThreads)
	}
	return t
}

func (ts *perfTasks) forget(t *perfThread) {
	if ts.threads[t.tid] != t {
		return
	}
	delete(ts.threads, t.tid)
	if t.process.threads--; t.process.threads == 0 {
		t.process.closeDump()
		delete(ts.processes, t.process.pid)
	}
}

func (ts *perfTasks) fork(r *perfdata.Fork) {
	if r.Existing {
		ts.thread(r.PID, r.TID)
		return
	}
	var name string
	if parent := ts.threads[r.ParentTID]; parent != nil {
		name = parent.name
	}
	t := ts.start(r.PID, r.TID)
	if t.name = name; r.PID != r.ParentPID {
		var image perfImage
		if parent := ts.processes[r.ParentPID]; parent != nil {
			image = parent.perfImage
		}
		t.process.reset(image)
	}
}

func (ts *perfTasks) comm(r *perfdata.Comm) {
	if !r.Exec {
		ts.thread(r.PID, r.TID).name = r.Name
		return
	}
	image := perfImage{launched: ts.thread(r.PID, r.TID).name == launcherName}
	// Started anew, as it may have taken the ID of a leader that has exited.
	t := ts.start(r.PID, r.TID)
	t.name = r.Name
	t.process.reset(image)
}

func (ts *perfTasks) exit(r *perfdata.Exit) {
	if t := ts.threads[r.TID]; t != nil {
		ts.exited = append(ts.exited, t)
	}
	if len(ts.exited) > lingeringThreads {
		ts.forget(ts.exited[0])
		ts.exited[0], ts.exited = nil, ts.exited[1:]
	}
}

func (ts *perfTasks) check(pr *perfProcess) {
	if pr.mappings > maxPerfMappings {
		ts.err = fmt.Errorf("process %d has more than the limit of %d mappings", pr.pid, maxPerfMappings)
	}
}

// put lays m over the process's space, unless that is past its limit.
func (pr *perfProcess) put(m module.Mapping) {
	if old, _ := pr.space.Find(m.Start); old.Start != m.Start || old.End != m.End {
		pr.mappings++
	}
	if pr.mappings <= maxPerfMappings {
		pr.space = pr.space.Map(m)
	}
}

func (pr *perfProcess) reset(image perfImage) {
	pr.closeDump()
	pr.perfImage, pr.perfMap = image, nil
}

// mmap lays a mapping over a process. No record tells of munmap.
func (p *perfSource) mmap(pr *perfProcess, r *perfdata.Mmap) {
	m := module.Mapping{Start: r.Start, End: rangeEnd(r.Start, r.Len), Name: r.Path}
	switch {
	case m.Start >= m.End:
	case isJitDump(r.Path):
		p.openDump(pr, r)
	case !r.Exec:
		// A JIT compiler makes code writable while that code is on the stack,
		// so only a file's mapping is taken to be gone.
		if old, ok := pr.space.Find(m.Start); ok && old.Module != nil {
			pr.space = pr.space.Unmap(m.Start, min(m.End, old.End))
		}
	case procmaps.IsFile(r.Path) || r.Path == vdsoName:
		if pr.program == "" {
			pr.program = r.Path
		}
		m.Offset, m.Module = r.Offset, p.files.module(r, pr.launched)
		pr.put(m)
		pr.generated = pr.generated.Without(m.Start, m.End)
	default:
		m.Resolver = p.perfMapOf(pr)
		pr.fillGaps(m)
	}
	p.tasks.check(pr)
}

// fillGaps maps memory that has no file, but keeps the generated code that is
// known to be there: the kernel reports a range anew whenever it grows or is protected.
func (pr *perfProcess) fillGaps(m module.Mapping) {
	for gap := m; gap.End > m.Start; {
		known := pr.generated.Below(gap.End)
		if known == nil {
			known = &rangemap.Entry[struct{}]{}
		}
		if gap.Start = max(m.Start, known.End); gap.Start < gap.End {
			pr.put(gap)
		}
		gap.End = known.Start
	}
	pr.generated = pr.generated.With(rangemap.Entry[struct{}]{Start: m.Start, End: m.End})
}

// catchUp applies what is not in the order of the records, up to a time.
func (p *perfSource) catchUp(pr *perfProcess, time uint64) {
	if pr.revision != p.files.revision {
		pr.space, pr.revision = p.files.revise(pr.space), p.files.revision
	}
	if pr.dump != nil {
		p.replayDump(pr, time)
	}
}

// rangeEnd returns start+size, or the last address if that overflows.
func rangeEnd(start, size uint64) uint64 { return start + min(size, math.MaxUint64-start) }
