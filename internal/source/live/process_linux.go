package live

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sort"
	"strconv"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

var errNoMemory = errors.New("the process has no readable memory there")

// A process is a running process as /proc shows it. It is a machine.Memory.
type process struct {
	in   *source.Input
	pid  int
	tid  int      // a living thread, to look through: a main thread that has exited shows nothing
	root string   // where its paths lead; empty if that is where ours do
	mem  *os.File // nil if we may not read it

	maps  []byte // the text of /proc/PID/maps, as last read
	rows  []procmaps.Row
	space *module.Space

	generated jit.Code // zero until readGeneratedCode
}

// processOf returns the ID of the process that a thread belongs to.
func processOf(tid int) (pid int, err error) {
	pid, err = strconv.Atoi(ptrace.Status(tid, "Tgid"))
	if err != nil {
		return 0, ptrace.ErrGone
	}
	return pid, nil
}

func openProcess(in *source.Input, pid int) (*process, error) {
	p := &process{in: in, pid: pid}
	if err := p.openMemory(); err != nil {
		return nil, err
	}
	p.findRoot()
	return p, nil
}

func (p *process) close() {
	if p.mem != nil {
		_ = p.mem.Close() // it was only read
	}
}

// path returns the path of one of the process's files in /proc.
func (p *process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p.tid, name) }

// findRoot sets p.root if the process has other mounts than ours, as in a container.
func (p *process) findRoot() {
	theirs, _ := os.Readlink(p.path("ns/mnt"))
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	if theirs != ours {
		p.root = p.path("root")
	}
}

// findThread sets p.tid.
func (p *process) findThread() error {
	p.tid = p.pid
	if !ptrace.Alive(p.pid, p.pid) {
		tids, err := ptrace.Threads(p.pid)
		i := slices.IndexFunc(tids, func(tid int) bool { return ptrace.Alive(p.pid, tid) })
		if i < 0 {
			return cmp.Or(err, ptrace.ErrGone)
		}
		p.tid = tids[i]
	}
	if ptrace.Status(p.tid, "Kthread") == "1" {
		return errors.New("a kernel thread, which has no stack in user space")
	}
	return nil
}

// openMemory opens the process's memory, or opens it anew.
func (p *process) openMemory() error {
	if err := p.findThread(); err != nil {
		return err
	}
	mem, err := os.Open(p.path("mem"))
	if err != nil {
		return ptrace.Refusal(p.tid, err)
	}
	p.close()
	p.mem = mem
	return nil
}

// refresh catches up with whatever the process did before it stopped. After an
// execve, even the memory that was open is the old program's.
func (p *process) refresh() error {
	if err := p.openMemory(); err != nil {
		return err
	}
	return p.readMaps()
}

func (p *process) ReadMemory(b []byte, addr uint64) (int, error) {
	if p.mem == nil || addr > math.MaxInt64 {
		return 0, errNoMemory
	}
	n, err := p.mem.ReadAt(b, int64(addr))
	if err != nil {
		err = errNoMemory
	}
	return n, err
}

// readMaps brings p.rows and p.space up to date.
func (p *process) readMaps() error {
	maps, err := os.ReadFile(p.path("maps"))
	if err != nil {
		return ptrace.Refusal(p.tid, err)
	}
	if p.space != nil && bytes.Equal(maps, p.maps) {
		return nil
	}
	p.maps, p.rows = maps, nil
	for row, err := range procmaps.Rows(bytes.NewReader(maps)) {
		if err != nil {
			return fmt.Errorf("%s: %w", p.path("maps"), err)
		}
		p.rows = append(p.rows, row)
	}
	p.space = new(module.Space).Map(p.codeMappings()...)
	return nil
}

// rowsFrom returns the mappings that end above addr.
func (p *process) rowsFrom(addr uint64) []procmaps.Row {
	first := sort.Search(len(p.rows), func(i int) bool { return p.rows[i].End > addr })
	return p.rows[first:]
}
