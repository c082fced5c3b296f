package sampler

import (
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/lang/python"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/live"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// interpreters reads the Python frames of stopped threads, in any number of processes.
type interpreters struct {
	in *source.Input
	// readers has an entry for each process that has been searched. It is nil for one
	// that has no interpreter.
	readers  map[int]*python.Reader
	stacks   map[int]procmaps.Row // the mapping that each thread's stack was last in
	foundAny bool
}

func newInterpreters(in *source.Input) interpreters {
	return interpreters{in: in, readers: map[int]*python.Reader{}, stacks: map[int]procmaps.Row{}}
}

// noteNewCode has a process searched again, since it may just have loaded libpython.
func (all *interpreters) noteNewCode(pid int) {
	if all.readers[pid] == nil {
		delete(all.readers, pid)
	}
}

// forget drops what is known of a thread and, if it is the main one, of its process.
func (all *interpreters) forget(tid int) {
	delete(all.readers, tid)
	delete(all.stacks, tid)
}

func (all *interpreters) framesOf(pid, tid int, sp uint64) []unwind.InterpretedFrame {
	reader, searched := all.readers[pid]
	if !searched {
		reader = all.find(pid, tid)
		all.readers[pid] = reader
	}
	if reader == nil {
		return nil
	}
	all.foundAny = true
	// An error comes with the frames that are good, from a thread that was linking another.
	frames, _ := reader.AppendThread(nil, memoryOf(tid), python.Thread{TID: tid, SP: sp, StackEnd: all.stackEnd(tid, sp)})
	return frames
}

func (all *interpreters) find(pid, tid int) *python.Reader {
	// The sampler's own Input belongs to the goroutine that reads the samples.
	space, err := live.SpaceOf(source.NewInput("", all.in.Store, nil), pid)
	if err != nil {
		return nil // It has been killed.
	}
	arch, _ := machine.ParseArch(runtime.GOARCH)
	return python.Find(&lang.Process{Arch: arch, PID: pid, Space: space, Memory: memoryOf(tid), Live: true, Warn: all.in.Warn})
}

// stackEnd returns the end of the mapping that holds sp, or 0.
func (all *interpreters) stackEnd(tid int, sp uint64) uint64 {
	if row := all.stacks[tid]; row.Start <= sp && sp < row.End {
		return row.End
	}
	maps, err := os.Open(fmt.Sprintf("/proc/%d/maps", tid))
	if err != nil {
		return 0
	}
	defer func() { _ = maps.Close() }()
	for row, err := range procmaps.Rows(maps) {
		if err == nil && row.Start <= sp && sp < row.End {
			all.stacks[tid] = row
			return row.End
		}
	}
	return 0
}

// memoryOf is the machine.Memory of the thread with that ID.
type memoryOf int

func (tid memoryOf) ReadMemory(p []byte, addr uint64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	local := unix.Iovec{Base: &p[0]}
	local.SetLen(len(p))
	n, err := unix.ProcessVMReadv(int(tid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(p)}}, 0)
	if err == nil && n < len(p) {
		err = io.ErrUnexpectedEOF
	}
	return max(n, 0), err
}
