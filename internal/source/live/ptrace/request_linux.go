package ptrace

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are the requests that package unix lacks, or lacks on some architectures.

// request makes a request whose data is a pointer.
func request(op, tid int, addr uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(op), uintptr(tid), addr, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func signalInfo(tid int) (*unix.Siginfo, error) {
	info := new(unix.Siginfo)
	return info, request(unix.PTRACE_GETSIGINFO, tid, 0, unsafe.Pointer(info))
}

// requestWithNumber makes a request whose data is a number.
func requestWithNumber(op, tid, data int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(op), uintptr(tid), 0, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// detach resumes a stopped thread, which takes the signal unless that is 0.
func detach(tid, signal int) error { return requestWithNumber(unix.PTRACE_DETACH, tid, signal) }

// RegisterSet returns the start of one of the register sets that a core has as
// notes, such as NT_PRSTATUS. size must be a multiple of 16.
func (th *Thread) RegisterSet(note uint32, size int) ([]byte, error) {
	set := make([]byte, size)
	iov := &unix.Iovec{Base: &set[0]}
	iov.SetLen(size)
	if err := request(unix.PTRACE_GETREGSET, th.TID, uintptr(note), unsafe.Pointer(iov)); err != nil {
		return nil, err
	}
	return set[:iov.Len], nil
}
