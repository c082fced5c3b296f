package ptrace

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/base/textio"
)

// ErrGone reports a process that has exited or never was. It is an fs.ErrNotExist.
var ErrGone error = goneError{}

type goneError struct{}

// isGone reports whether err, from /proc or from ptrace, says that there is no
// such process or thread.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

func (goneError) Error() string { return "no such process" }
func (goneError) Unwrap() error { return fs.ErrNotExist }

func taskPath(pid, tid int, name string) string {
	return fmt.Sprintf("/proc/%d/task/%d/%s", pid, tid, name)
}

// Threads lists the threads of a process.
func Threads(pid int) (tids []int, err error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if isGone(err) {
		return nil, ErrGone
	}
	for _, e := range entries {
		if tid, err := strconv.Atoi(e.Name()); err == nil {
			tids = append(tids, tid)
		}
	}
	return tids, err
}

// Status returns a field of /proc/TID/status, or "".
func Status(tid int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// Name returns the name of a thread, or "".
func Name(pid, tid int) string {
	comm, _ := os.ReadFile(taskPath(pid, tid, "comm"))
	return strings.TrimSuffix(string(comm), "\n")
}

// A state is the letter for a thread's state in proc_pid_stat(5).
type state byte

const (
	stateGone      state = 0 // the thread has no entry in /proc
	stateRunning   state = 'R'
	stateDiskSleep state = 'D' // an uninterruptible sleep
	stateZombie    state = 'Z'
	stateDead      state = 'X'
)

func (s state) exited() bool { return s == stateGone || s == stateZombie || s == stateDead }

func threadState(pid, tid int) state {
	stat, _ := os.ReadFile(taskPath(pid, tid, "stat"))
	// The letter follows the name, which is in brackets and may itself hold some.
	nameEnd := bytes.LastIndexByte(stat, ')')
	letter := nameEnd + len(") ")
	if nameEnd < 0 || letter >= len(stat) {
		return stateGone
	}
	return state(stat[letter])
}

// Alive reports whether a thread has not exited.
func Alive(pid, tid int) bool { return !threadState(pid, tid).exited() }

// Exited reports whether the process of a thread is gone for good. A failure in
// /proc does not show that: during an execve the main thread is a zombie, and then
// its entry goes to the thread that made the call.
func Exited(id int) bool {
	if unix.Kill(id, 0) != nil { // signal 0 is not sent
		return Status(id, "Tgid") == ""
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", id))
	return bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}

// Asleep returns the two registers that the kernel shows of a thread that is
// blocked, without stopping it. See proc_pid_syscall(5).
func Asleep(pid, tid int) (pc, sp uint64, ok bool) {
	line, _ := os.ReadFile(taskPath(pid, tid, "syscall"))
	fields := bytes.Fields(line)
	// A blocked thread's line has a system call's number, any arguments, SP and
	// PC. That of any other thread is the word "running".
	if len(fields) < 3 {
		return 0, 0, false
	}
	sp, okSP := textio.ParseHex(fields[len(fields)-2])
	pc, okPC := textio.ParseHex(fields[len(fields)-1])
	return pc, sp, okSP && okPC
}
