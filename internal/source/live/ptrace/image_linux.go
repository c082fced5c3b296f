package ptrace

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// An image is the address space that a process had at some time. An execve replaces
// it, while the process's ID and its entries in /proc stay.
type image struct {
	pid    int
	memory *os.File // nil if it could not be opened
}

func openImage(pid int) *image {
	memory, _ := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	return &image{pid: pid, memory: memory}
}

// wasReplaced reports whether the process has called execve since m was opened, or
// was doing so then.
func (m *image) wasReplaced() bool {
	// The memory of a main thread that an execve is killing cannot be opened. Unlike
	// the lack of a permission, that passes.
	if m.memory == nil {
		now := openImage(m.pid)
		defer now.close()
		return now.memory != nil
	}
	// An address space that no thread uses any more reads as empty, where an unmapped
	// address gives EIO. See mem_rw in the kernel's fs/proc/base.c.
	_, err := m.memory.ReadAt(make([]byte, 1), 0)
	return errors.Is(err, io.EOF)
}

func (m *image) close() {
	if m.memory != nil {
		_ = m.memory.Close() // nothing was written
	}
}
