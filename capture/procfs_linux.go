package capture

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"sort"
	"strings"

	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// A proc is a running process as /proc shows it.
type proc struct {
	in       *input
	pid, tid int    // tid is a living thread: a main thread that has exited shows nothing
	root     string // where its paths lead; empty if that is where ours do
	mem      *os.File

	maps  []byte
	rows  []procmaps.Row
	space *module.Space
}

func openProc(in *input, pid int) (*proc, error) {
	p := &proc{in: in, pid: pid}
	if err := p.openMemory(); err != nil {
		return nil, err
	}
	theirs, _ := os.Readlink(p.path("ns/mnt"))
	if ours, _ := os.Readlink("/proc/self/ns/mnt"); theirs != ours {
		p.root = p.path("root")
	}
	return p, nil
}

func (p *proc) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p.tid, name) }

func (p *proc) openMemory() error {
	if p.tid = p.pid; !ptrace.Alive(p.pid, p.pid) {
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
	mem, err := os.Open(p.path("mem"))
	if err != nil {
		return ptrace.Refusal(p.tid, err)
	}
	p.close()
	p.mem = mem
	return nil
}

func (p *proc) close() {
	if p.mem != nil {
		_ = p.mem.Close()
	}
}

// refresh catches up with whatever the process did before it stopped, execve included.
func (p *proc) refresh() error {
	if err := p.openMemory(); err != nil {
		return err
	}
	return p.readMaps()
}

var errNoMemory = errors.New("the process has no readable memory there")

func (p *proc) ReadMemory(b []byte, addr uint64) (int, error) {
	if addr > math.MaxInt64 {
		return 0, errNoMemory
	}
	n, err := p.mem.ReadAt(b, int64(addr))
	if err != nil {
		err = errNoMemory
	}
	return n, err
}

// from returns the mappings that end above addr.
func (p *proc) from(addr uint64) []procmaps.Row {
	return p.rows[sort.Search(len(p.rows), func(i int) bool { return p.rows[i].End > addr }):]
}

// isData reports whether a mapping may hold a stack. Generated code may be
// writable too, but does not change while a frame is in it.
func isData(row procmaps.Row) bool { return strings.Contains(row.Perms, "w") && !row.Executable() }

func (p *proc) readMaps() error {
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
	p.space = new(module.Space).Map(p.mappings()...)
	return nil
}

func recordedPath(row procmaps.Row) string {
	if row.Deleted {
		return row.Path + deletedSuffix
	}
	return row.Path
}

func (p *proc) mappings() (mappings []module.Mapping) {
	program, _ := os.Readlink(p.path("exe"))
	p.in.exe.recorded = program
	type file struct {
		path  string
		inode uint64
	}
	first, modules := map[file]procmaps.Row{}, map[file]*module.Module{}
	for _, row := range p.rows {
		f := file{row.Path, row.Inode}
		if _, ok := first[f]; !ok && row.Offset == 0 && row.Inode != 0 {
			first[f] = row
		}
		switch {
		case !row.Executable():
		case row.Path == vdsoName:
			mappings = append(mappings, vdsoMapping(p.in, p, row.Start, row.End))
		default:
			if modules[f] == nil && row.Path != "" && row.Path[0] != '[' { // even a memfd may hold a program
				modules[f] = p.module(row, first[f], recordedPath(row) == program)
			}
			mappings = append(mappings, module.Mapping{Start: row.Start, End: row.End, Offset: row.Offset, Name: row.Path, Module: modules[f]})
		}
	}
	return mappings
}

// module finds the file of a mapping whose first page is mapped at header. The
// links in /proc lead to the very file, but map_files needs a capability. Any
// other way is checked by the build ID in the process's memory.
func (p *proc) module(row, header procmaps.Row, isProgram bool) *module.Module {
	image := corefile.ReadImage(p, header.Start)
	if image == nil && !procmaps.IsFile(row.Path) {
		return nil // shared memory with generated code
	}
	ref := p.in.ref(recordedPath(row), notedFile{image: image}.buildID())
	ref.Root = cmp.Or(ref.Root, p.root)
	ref.First = append(ref.First, p.lead(p.path(fmt.Sprintf("map_files/%x-%x", row.Start, row.End)))...)
	if isProgram {
		ref.First = append(ref.First, p.path("exe"))
	}
	return p.in.module(ref)
}

// lead returns path if it may be followed, so that a file which is simply missing
// is not reported as a lack of permission.
func (p *proc) lead(path string) []string {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return []string{path}
}

func (p *proc) openFiles() {
	for m := range p.space.All() {
		if m.Module != nil {
			_, _, _ = bridge.HandleOf(m.Module).CodeIDs() // an error ends the stacks that need the file
		}
	}
}

// withNames returns the address space with names for its generated code.
func (p *proc) withNames() *module.Space {
	return withPerfMap(p.space, p.tid, p.in.warnOf)
}

func ownSpace(in *input) (*module.Space, error) {
	p := &proc{in: in, pid: os.Getpid(), tid: os.Getpid()}
	// A process that is not dumpable cannot open its own memory, and does without
	// build IDs and the vDSO.
	_ = p.openMemory()
	defer p.close()
	if err := p.readMaps(); err != nil {
		return nil, err
	}
	return p.withNames(), nil
}
