package capture

import (
	"math"

	"example.com/unspool/internal/perfdata"
	"example.com/unspool/internal/rangemap"
	"example.com/unspool/module"
)

// lingeringThreads is how many threads are kept after their exit record. A
// thread is still sampled while the kernel tears it down.
const lingeringThreads = 256

// perfTasks are the threads and processes that are alive at a moment of a recording.
type perfTasks struct {
	threads   map[int]*perfThread
	processes map[int]*perfProcess
	exited    []*perfThread // oldest first
}

type perfThread struct {
	tid     int
	name    string
	process *perfProcess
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
	ts.threads[tid] = t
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
	// Started anew, as it may have taken the ID of a leader that has exited.
	t := ts.start(r.PID, r.TID)
	t.name = r.Name
	t.process.reset(perfImage{})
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
	case isFile(r.Path) || r.Path == vdsoName:
		if pr.program == "" {
			pr.program = r.Path
		}
		m.Offset, m.Module = r.Offset, p.files.module(r)
		pr.space, pr.generated = pr.space.Map(m), pr.generated.Without(m.Start, m.End)
	default:
		m.Resolver = p.perfMapOf(pr)
		pr.fillGaps(m)
	}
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
			pr.space = pr.space.Map(gap)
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
