package record

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// A ptraceTracee is an x86-64 program running natively. It must be used from
// the goroutine that started it.
type ptraceTracee struct {
	process *os.Process
	memory  *os.File
}

func startPtrace(program string) (tracee, error) {
	runtime.LockOSThread() // the tracer is a thread, not a process

	// Fixed addresses make recordings repeatable. This is only a nicety, so
	// it does not matter if a sandbox refuses.
	const addrNoRandomize = 0x40000
	_, _, _ = syscall.RawSyscall(syscall.SYS_PERSONALITY, addrNoRandomize, 0, 0)

	cmd := exec.Command("./" + filepath.Base(program))
	cmd.Dir, cmd.Env, cmd.Stderr = filepath.Dir(program), []string{}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t := &ptraceTracee{process: cmd.Process}
	_, err := t.wait()
	if err == nil {
		t.memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", t.process.Pid))
	}
	if err != nil {
		t.kill()
		return nil, err
	}
	return t, nil
}

func (t *ptraceTracee) registers() (registers, error) {
	var r syscall.PtraceRegs
	err := syscall.PtraceGetRegs(t.process.Pid, &r)
	return registers{
		Word(r.Rip), Word(r.Rsp), Word(r.Rax), Word(r.Rdi), Word(r.Rsi),
		Word(r.Rdx), Word(r.Rcx), Word(r.Rbx), Word(r.Rbp),
		Word(r.R8), Word(r.R9), Word(r.R10), Word(r.R11),
		Word(r.R12), Word(r.R13), Word(r.R14), Word(r.R15),
	}, err
}

func (t *ptraceTracee) read(address Word, size int) ([]byte, error) {
	data := make([]byte, size)
	if _, err := t.memory.ReadAt(data, int64(address)); err != nil {
		return nil, fmt.Errorf("read %d bytes at %v: %w", size, address, err)
	}
	return data, nil
}

func (t *ptraceTracee) step() (signal, error) {
	if err := syscall.PtraceSingleStep(t.process.Pid); err != nil {
		return noSignal, err
	}
	return t.wait()
}

func (t *ptraceTracee) runTo(address Word, deliver signal) (signal, error) {
	const int3 = 0xcc
	pid := t.process.Pid
	original, err := t.read(address, 1)
	if err != nil {
		return noSignal, err
	}
	if _, err := syscall.PtracePokeText(pid, uintptr(address), []byte{int3}); err != nil {
		return noSignal, err
	}
	if err := syscall.PtraceCont(pid, int(deliver)); err != nil {
		return noSignal, err
	}
	stop, err := t.wait()
	if err != nil {
		return noSignal, err
	}
	if _, err := syscall.PtracePokeText(pid, uintptr(address), original); err != nil || stop != noSignal {
		return stop, err
	}
	var r syscall.PtraceRegs
	if err := syscall.PtraceGetRegs(pid, &r); err != nil {
		return noSignal, err
	}
	r.Rip-- // back over the int3
	return noSignal, syscall.PtraceSetRegs(pid, &r)
}

func (t *ptraceTracee) wait() (signal, error) {
	var status syscall.WaitStatus
	_, err := syscall.Wait4(t.process.Pid, &status, 0, nil)
	switch {
	case errors.Is(err, syscall.EINTR):
		return t.wait()
	case err != nil:
		return noSignal, err
	case !status.Stopped():
		return noSignal, errTerminated
	case signal(status.StopSignal()) == sigtrap:
		return noSignal, nil
	}
	return signal(status.StopSignal()), nil
}

func (t *ptraceTracee) mappings() ([]Mapping, error) { return readProcMaps(t.process.Pid) }

func (t *ptraceTracee) kill() {
	_ = t.memory.Close()
	_ = t.process.Kill() // it may be gone already
	_, _ = t.process.Wait()
}
