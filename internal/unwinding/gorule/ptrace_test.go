//go:build linux && amd64

package gorule_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// processMemory is the memory of a child process.
type processMemory struct{ mem *os.File }

func openMemory(t *testing.T, pid int) processMemory {
	mem, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	must(t, err)
	t.Cleanup(func() { _ = mem.Close() })
	return processMemory{mem}
}

func (p processMemory) ReadMemory(b []byte, addr uint64) (int, error) {
	return p.mem.ReadAt(b, int64(addr))
}

// A ptraced is a program on the host, of which the main thread is traced.
type ptraced struct {
	t   *testing.T
	pid int
	processMemory
}

func startPtraced(t *testing.T, path string) *ptraced {
	runtime.LockOSThread() // the tracer is a thread
	cmd := testenv.Command(t, "", path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	p := &ptraced{t: t, pid: cmd.Process.Pid}
	p.wait()
	p.processMemory = openMemory(t, p.pid)
	return p
}

func (p *ptraced) wait() syscall.Signal {
	var status syscall.WaitStatus
	_, err := syscall.Wait4(p.pid, &status, 0, nil)
	if err != nil || !status.Stopped() {
		p.t.Fatalf("wait: status %#x, %v", status, err)
	}
	return status.StopSignal()
}

func (p *ptraced) resume(step bool, signal syscall.Signal) syscall.Signal {
	request := uintptr(syscall.PTRACE_CONT)
	if step {
		request = syscall.PTRACE_SINGLESTEP
	}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_PTRACE, request, uintptr(p.pid), 0, uintptr(signal), 0, 0); errno != 0 {
		p.t.Fatal(errno)
	}
	return p.wait()
}

func (p *ptraced) regs() machine.Regs {
	var raw syscall.PtraceRegs
	must(p.t, syscall.PtraceGetRegs(p.pid, &raw))
	regs, err := machine.PtraceRegs(machine.AMD64, unsafe.Slice((*byte)(unsafe.Pointer(&raw)), unsafe.Sizeof(raw)))
	must(p.t, err)
	return regs
}

func (p *ptraced) space(store *module.Store) *module.Space {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.pid))
	must(p.t, err)
	space, err := store.ReadMaps(bytes.NewReader(maps), "")
	must(p.t, err)
	for m := range space.All() {
		if size := int64(m.End - m.Start); m.Name == "[vdso]" {
			m.Module = store.Image(m.Name, io.NewSectionReader(p.mem, int64(m.Start), size), size)
			return space.Map(m)
		}
	}
	return space
}

// A blockCache spares a system call for each word that is read of a stopped program.
type blockCache struct {
	from   machine.Memory
	blocks []block
}

type block struct {
	addr uint64
	data [1024]byte
}

func (c *blockCache) reset(from machine.Memory) { c.from, c.blocks = from, c.blocks[:0] }

func (c *blockCache) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) {
		at := addr + uint64(n)
		start := at &^ (uint64(len(block{}.data)) - 1)
		i := 0
		for i < len(c.blocks) && c.blocks[i].addr != start {
			i++
		}
		if i == len(c.blocks) {
			c.blocks = append(c.blocks, block{addr: start})
			if _, err := c.from.ReadMemory(c.blocks[i].data[:], start); err != nil {
				c.blocks = c.blocks[:i]
				return n, err
			}
		}
		n += copy(p[n:], c.blocks[i].data[at-start:])
	}
	return n, nil
}
