package sampler

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
)

const (
	// defaultFrequency is no divisor of 100, so that it does not beat with timers.
	defaultFrequency = 99
	// maxFrequency is where the kernel's clock events stop: at a period of 10 µs.
	maxFrequency = 100_000
	// maxStackBytes is what fits a record, whose size has 16 bits.
	maxStackBytes = 65528

	// callingThread stands for it in place of a thread's ID.
	callingThread = 0
)

// userRegisters has, for each host, the mask of registers that unwinding may need.
var userRegisters = map[string]uint64{
	"amd64":   0xff0fff, // all but DS, ES, FS and GS, which the kernel refuses
	"arm64":   1<<33 - 1,
	"riscv64": 1<<32 - 1,
}

// An attr is a perf_event_attr.
type attr unix.PerfEventAttr

// newAttr returns what all our events have in common. It uses the kernel's own clock
// and no hardware counter, which virtual machines often lack. Times are those of
// CLOCK_MONOTONIC, which is also the clock of jitdumps.
func newAttr(config uint64) attr {
	return attr{
		Type:    unix.PERF_TYPE_SOFTWARE,
		Size:    uint32(unsafe.Sizeof(attr{})),
		Config:  config,
		Bits:    unix.PerfBitUseClockID | unix.PerfBitExcludeHv,
		Clockid: unix.CLOCK_MONOTONIC,
	}
}

// samplingAttr returns the event that samples a thread and all that it starts.
func samplingAttr(opts *source.Options) (attr, error) {
	frequency := cmp.Or(opts.Frequency, defaultFrequency)
	if frequency < 1 || frequency > maxFrequency {
		return attr{}, fmt.Errorf("a frequency of %d is not between 1 and %d", frequency, maxFrequency)
	}
	registers, known := userRegisters[runtime.GOARCH]
	if !known {
		return attr{}, fmt.Errorf("sampling needs x86-64, arm64 or riscv64: %w", errors.ErrUnsupported)
	}
	stackBytes := maxStackBytes
	if opts.StackBytes > 0 {
		stackBytes = min((opts.StackBytes+7)&^7, maxStackBytes) // The kernel takes only whole words.
	}

	a := newAttr(unix.PERF_COUNT_SW_CPU_CLOCK)
	a.Sample = uint64(time.Second) / uint64(frequency)
	a.Sample_type = unix.PERF_SAMPLE_IDENTIFIER | unix.PERF_SAMPLE_IP | unix.PERF_SAMPLE_TID | unix.PERF_SAMPLE_TIME |
		unix.PERF_SAMPLE_CALLCHAIN | unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER
	a.Sample_regs_user = registers
	a.Sample_stack_user = uint32(stackBytes)
	a.Read_format = unix.PERF_FORMAT_LOST
	a.Bits |= unix.PerfBitInherit | unix.PerfBitDisabled | unix.PerfBitExcludeCallchainUser | unix.PerfBitSampleIDAll |
		unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask
	return a, nil
}

// settle drops from a what this kernel or this user cannot have, by trying it out
// on the calling thread.
func (a *attr) settle() error {
	for {
		fd, err := a.open(callingThread, anyCPU)
		switch {
		case err == nil:
			return unix.Close(fd)
		case errors.Is(err, unix.EINVAL) && a.Read_format != 0:
			a.Read_format = 0 // Linux counts lost samples for read(2) from 6.0 on.
		case errors.Is(err, fs.ErrPermission) && !a.isUserOnly():
			a.Bits |= unix.PerfBitExcludeKernel | unix.PerfBitExcludeCallchainKernel
		default:
			return explainRefusal(err)
		}
	}
}

func (a *attr) isUserOnly() bool { return a.Bits&unix.PerfBitExcludeKernel != 0 }

// anyCPU follows a thread wherever it runs. The kernel cannot give such an event a
// ring buffer if it is inherited, so sampling takes an event for each CPU.
const anyCPU = -1

func (a *attr) open(tid, cpu int) (fd int, err error) {
	return unix.PerfEventOpen((*unix.PerfEventAttr)(a), tid, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
}

// event returns the layout of a's records, under the name that perf gives it.
func (a *attr) event() *perfdata.Event {
	name := "cpu-clock"
	if a.isUserOnly() {
		name = "cpu-clock:u"
	}
	return perfdata.NewEvent(name, unsafe.Slice((*byte)(unsafe.Pointer(a)), a.Size))
}

// paranoidPath is a variable so that tests can change it.
var paranoidPath = "/proc/sys/kernel/perf_event_paranoid"

// explainRefusal gives the cause and the remedy for an error of perf_event_open on
// our own thread.
func explainRefusal(err error) error {
	text, readErr := os.ReadFile(paranoidPath)
	paranoid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case errors.Is(err, unix.ENOSYS) && readErr != nil:
		return fmt.Errorf("this kernel cannot sample: use one with CONFIG_PERF_EVENTS: %w", errors.ErrUnsupported)
	case errors.Is(err, fs.ErrPermission) && paranoid > 2:
		return fmt.Errorf("kernel.perf_event_paranoid is %d, which forbids sampling: "+
			"run 'sysctl kernel.perf_event_paranoid=2' as root, or get CAP_PERFMON: %w", paranoid, fs.ErrPermission)
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOSYS):
		return fmt.Errorf("a seccomp filter or a security module forbids perf_event_open: "+
			"allow that call, in a container by adding CAP_PERFMON: %w", fs.ErrPermission)
	}
	return fmt.Errorf("perf_event_open: %w", err)
}

// explainAttachRefusal does the same for another process, once our own thread has
// shown that sampling as such is allowed.
func explainAttachRefusal(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("it is another user's or is not dumpable: sample it as root, or with CAP_PERFMON and CAP_SYS_PTRACE: %w", fs.ErrPermission)
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("sampling takes a descriptor for each thread on each CPU: raise 'ulimit -n': %w", err)
	}
	return fmt.Errorf("perf_event_open: %w", err)
}
