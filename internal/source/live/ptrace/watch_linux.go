package ptrace

import (
	"debug/elf"
	"errors"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Watch traces running threads and all that they start, in order to stop one whenever
// it gets a marked signal. Every other signal is passed on, and job control works as ever.
//
// Its methods must run within one call of OnDisposableThread. There is no need to detach:
// when that thread ends, or this process is killed, the kernel lets every thread go.
type Watch struct {
	// Root is the process whose exit is left for its parent to collect, which may be us.
	Root int
	// Signal is the marked one, if it comes from a file descriptor (F_SETSIG in fcntl(2)).
	// It must be ignored by default, as one may still be pending when the Watch ends.
	Signal unix.Signal

	// Started is told of each thread, and Ended when it is gone. After an execve a thread
	// ends and starts again. Marked is told of one that is stopped at the marked signal.
	Started, Ended, Marked func(tid int)

	known map[int]bool
}

// OnDisposableThread runs fn on a new goroutine, whose thread ends when fn returns.
func OnDisposableThread(fn func()) { onDisposableThread(fn) }

// Add starts to trace a thread, without stopping it.
func (w *Watch) Add(tid int) error {
	const options = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	err := requestWithNumber(unix.PTRACE_SEIZE, tid, options)
	switch {
	case err == nil:
		w.start(tid)
	case Status(tid, "TracerPid") == strconv.Itoa(unix.Gettid()):
		// A traced thread has started it, so its first stop is on its way.
	case !Alive(tid, tid):
		// A main thread that has exited before the others cannot be traced.
	default:
		return Refusal(tid, err)
	}
	return nil
}

func (w *Watch) start(tid int) {
	if w.known == nil {
		w.known = map[int]bool{}
	}
	if !w.known[tid] {
		w.known[tid] = true
		w.Started(tid)
	}
}

func (w *Watch) end(tid int) {
	if w.known[tid] {
		delete(w.known, tid)
		w.Ended(tid)
	}
}

// A childInfo is a siginfo_t as waitid fills it.
type childInfo struct {
	signal, errno, code, _ int32
	pid, uid, status       int32
	_                      [100]byte
}

// cldTrapped is the code of a traced thread that has stopped: CLD_TRAPPED.
const cldTrapped = 4

// Serve deals with one thread that has stopped or exited, and lets it go on. It does not
// wait: it reports whether there was such a thread, and whether Root has exited.
func (w *Watch) Serve() (served, rootExited bool) {
	// This only looks, and only at the children of this thread, so that it takes no
	// exit status that the rest of the program is waiting for.
	const options = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL | unix.WNOTHREAD
	var info childInfo
	err := unix.Waitid(unix.P_ALL, 0, (*unix.Siginfo)(unsafe.Pointer(&info)), options, nil)
	tid := int(info.pid)
	switch {
	case errors.Is(err, unix.ECHILD) || (tid == w.Root && info.code != cldTrapped):
		return false, true
	case tid == 0:
		return false, false
	case info.code == cldTrapped:
		w.serveStop(tid, unix.Signal(info.status&0xff), int(info.status>>8))
	default:
		// Its parent hears of the exit only once we have.
		_, _ = unix.Wait4(tid, nil, unix.WNOHANG|unix.WALL, nil)
		w.end(tid)
	}
	return true, false
}

// serveStop follows "Stopped states" in ptrace(2). A request fails only if the thread has
// been killed meanwhile, and then its exit is reported next.
func (w *Watch) serveStop(tid int, signal unix.Signal, event int) {
	if event == unix.PTRACE_EVENT_EXEC {
		// The thread that made the call has taken the main thread's ID.
		former, _ := unix.PtraceGetEventMsg(tid)
		w.end(int(former))
		w.end(tid)
	}
	w.start(tid)

	resume, passOn := unix.PTRACE_CONT, signal
	switch {
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		resume, passOn = unix.PTRACE_LISTEN, 0 // Job control has stopped it, and it must stay so.
	case event != 0:
		passOn = 0
	case signal == w.Signal && isFromDescriptor(tid):
		w.Marked(tid)
		passOn = 0
	}
	_ = requestWithNumber(resume, tid, int(passOn))
}

// isFromDescriptor reports whether the signal at which a thread has stopped has one of
// the codes POLL_IN to POLL_HUP.
func isFromDescriptor(tid int) bool {
	const pollIn, pollHup = 1, 6
	info, err := signalInfo(tid)
	return err == nil && pollIn <= info.Code && info.Code <= pollHup
}

// GeneralRegisters returns the registers of a thread that Marked is being told of, in
// the form of NT_PRSTATUS.
func GeneralRegisters(tid int) ([]byte, error) {
	const size = 512 // more than any architecture's
	return (&Thread{TID: tid}).RegisterSet(uint32(elf.NT_PRSTATUS), size)
}
