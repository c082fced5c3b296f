package dumpfile

import (
	"slices"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/machine"
)

// A Thread is one thread of the process.
type Thread struct {
	TID  int
	Name string
	// Regs are those of the exception, if the thread has one. The list of threads may
	// have it in the handler that asked for the dump. They are zero if they are lost.
	Regs      machine.Regs
	Exception *Exception // or nil
}

// An Exception is an MDException, whose fields each writer fills in its own way.
type Exception struct {
	Code, Flags uint32
	Address     uint64
	Parameters  []uint64
}

// maxThreadName is far above the 15 characters that Linux keeps, in bytes of UTF-16.
const maxThreadName = 256

func (f *File) readThreads() error {
	const threadSize, stackAt = 48, 24 // of MDRawThread
	r, err := f.list(threadListStream, threadSize, maxThreads, "threads")
	if err != nil {
		return err
	}
	byID := map[int]int{}
	for r.Len() > 0 {
		t := Thread{TID: int(r.U32())}
		r.Skip(stackAt - 4)
		f.addRange(r.U64(), readLocation(&r))
		t.Regs = f.readContext(readLocation(&r))
		byID[t.TID] = len(f.Threads)
		f.Threads = append(f.Threads, t)
	}
	for _, l := range f.streams[exceptionStream] {
		f.readException(l, byID)
	}
	if err := f.readThreadNames(byID); err != nil {
		return err
	}
	f.dropLostThreads()
	if len(f.Threads) == 0 || f.Arch == 0 {
		return f.lacks("threads")
	}
	return nil
}

// readException decodes an MDRawExceptionStream. lldb may write several.
func (f *File) readException(l location, byID map[int]int) {
	const streamSize, maxParameters = 168, 15
	r := binread.New(f.read(l, streamSize))
	if r.Len() < streamSize {
		if l.size < streamSize {
			f.problemf("the minidump's exception is damaged: it has %d bytes of %d", l.size, streamSize)
		}
		return
	}
	tid := int(r.U32())
	r.Skip(4)
	e := &Exception{Code: r.U32(), Flags: r.U32()}
	r.Skip(8) // exception_record, which Windows uses to chain them
	e.Address = r.U64()
	count := r.U32()
	r.Skip(4)
	for range maxParameters {
		e.Parameters = append(e.Parameters, r.U64())
	}
	e.Parameters = e.Parameters[:min(count, maxParameters)]
	regs := f.readContext(readLocation(&r))

	i, isListed := byID[tid]
	if !isListed {
		i = len(f.Threads)
		byID[tid] = i
		f.Threads = append(f.Threads, Thread{TID: tid})
	}
	t := &f.Threads[i]
	t.Exception = e
	if regs.Arch() != 0 {
		t.Regs = regs
	}
}

func (f *File) readThreadNames(byID map[int]int) error {
	const entrySize = 12 // of MDRawThreadName
	r, err := f.list(threadNameListStream, entrySize, maxThreads, "names of threads")
	for r.Len() > 0 {
		i, isListed := byID[int(r.U32())]
		rva := r.U64()
		if isListed {
			f.Threads[i].Name = f.text(rva, maxThreadName)
		}
	}
	return err
}

// dropLostThreads leaves out the threads that have no registers. One that crashed stays,
// as it still says how.
func (f *File) dropLostThreads() {
	listed := len(f.Threads)
	f.Threads = slices.DeleteFunc(f.Threads, func(t Thread) bool { return t.Regs.Arch() == 0 && t.Exception == nil })
	if lost := listed - len(f.Threads); lost > 0 {
		f.problemf("%d of the minidump's %d threads are left out: their registers are missing or damaged", lost, listed)
	}
}
