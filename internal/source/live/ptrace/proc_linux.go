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
var ErrGone error = gone{}

type gone struct{}

func (gone) Error() string { return "no such process" }
func (gone) Unwrap() error { return fs.ErrNotExist }

func taskPath(pid, tid int, name string) string {
	return fmt.Sprintf("/proc/%d/task/%d/%s", pid, tid, name)
}

// Threads lists the threads of a process.
func Threads(pid int) (tids []int, err error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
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

// threadState returns the state letter of proc_pid_stat(5), which follows the
// name, or 0 if the thread is gone.
func threadState(pid, tid int) byte {
	stat, _ := os.ReadFile(taskPath(pid, tid, "stat"))
	if i := bytes.LastIndexByte(stat, ')'); i >= 0 && i+2 < len(stat) {
		return stat[i+2]
	}
	return 0
}

func dead(state byte) bool { return state == 0 || state == 'Z' || state == 'X' }

// Alive reports whether a thread has not exited.
func Alive(pid, tid int) bool { return !dead(threadState(pid, tid)) }

// Asleep returns the two registers that the kernel shows of a thread that is
// blocked, without stopping it. See proc_pid_syscall(5).
func Asleep(pid, tid int) (pc, sp uint64, ok bool) {
	line, _ := os.ReadFile(taskPath(pid, tid, "syscall"))
	fields := bytes.Fields(line)
	if len(fields) < 3 {
		return 0, 0, false
	}
	sp, okSP := textio.ParseHex(fields[len(fields)-2])
	pc, okPC := textio.ParseHex(fields[len(fields)-1])
	return pc, sp, okSP && okPC
}

// Refusal explains an error from tracing tid or opening its memory, going through
// the checks of "Ptrace access mode checking" in ptrace(2).
func Refusal(tid int, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return ErrGone
	}
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	capabilities, _ := textio.ParseHex([]byte(Status(os.Getpid(), "CapEff")))
	return fmt.Errorf("%s: %w", circumstances{
		tracer:  Status(tid, "TracerPid"),
		owner:   strings.Fields(Status(tid, "Uid")),
		user:    strconv.Itoa(os.Getuid()),
		yama:    strings.TrimSpace(string(scope)),
		capable: capabilities>>unix.CAP_SYS_PTRACE&1 != 0,
	}.cause(), err)
}

type circumstances struct {
	tracer     string
	owner      []string // the real, effective, saved and file system user IDs
	user, yama string
	capable    bool
}

func (c circumstances) cause() string {
	switch {
	case c.tracer != "" && c.tracer != "0":
		return fmt.Sprintf("it is already traced, by process %s, and can have only one tracer", c.tracer)
	case c.yama == "3":
		return "kernel.yama.ptrace_scope is 3, which forbids all tracing until the next boot"
	case c.capable:
		return "tracing is refused in spite of CAP_SYS_PTRACE, by a seccomp filter or security module, or because it is in an outer user namespace"
	}
	for _, id := range c.owner {
		if id != c.user {
			return fmt.Sprintf("it belongs to user %s: tracing it needs that user, or CAP_SYS_PTRACE", id)
		}
	}
	if c.yama == "1" || c.yama == "2" {
		return fmt.Sprintf("kernel.yama.ptrace_scope is %s: tracing it needs CAP_SYS_PTRACE, or a ptrace_scope of 0", c.yama)
	}
	return "tracing it needs CAP_SYS_PTRACE: it is not dumpable or has more privileges, or a security policy forbids it"
}
