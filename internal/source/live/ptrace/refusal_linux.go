package ptrace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/base/textio"
)

// Refusal explains an error from tracing tid or opening its memory, going through
// the checks of "Ptrace access mode checking" in ptrace(2).
func Refusal(tid int, err error) error {
	if isGone(err) {
		return ErrGone
	}
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return fmt.Errorf("%s: %w", readCircumstances(tid).cause(), err)
}

// circumstances are the facts by which the kernel allows or refuses tracing,
// spelled as in /proc. A fact that could not be read is empty.
type circumstances struct {
	tracer  string   // the ID of the process that traces the target, or "0"
	owner   []string // the target's real, effective, saved and file system user IDs
	user    string   // this process's user ID
	yama    string   // the value of kernel.yama.ptrace_scope
	capable bool     // this process has CAP_SYS_PTRACE
}

func readCircumstances(tid int) circumstances {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	capabilities, _ := textio.ParseHex([]byte(Status(os.Getpid(), "CapEff")))
	return circumstances{
		tracer:  Status(tid, "TracerPid"),
		owner:   strings.Fields(Status(tid, "Uid")),
		user:    strconv.Itoa(os.Getuid()),
		yama:    strings.TrimSpace(string(scope)),
		capable: capabilities>>unix.CAP_SYS_PTRACE&1 != 0,
	}
}

// cause says why tracing was refused. The obstacles that no privilege lifts come
// first, so that the remedy which it names is one that works.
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
