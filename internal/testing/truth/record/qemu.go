package record

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A qemuTracee is a program under qemu-user, driven through its gdb stub.
type qemuTracee struct {
	arch *arch
	cmd  *exec.Cmd
	stub *gdbClient
}

func startQEMU(a *arch, sysroot, program string) (tracee, error) {
	dir, err := os.MkdirTemp("", "truth")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	socket := filepath.Join(dir, "gdb")

	// The seed fixes AT_RANDOM and the pointer-authentication keys.
	command := append(strings.Fields(a.emulator), "-seed", "1", "-g", socket)
	if sysroot != "" {
		command = append(command, "-L", sysroot)
	}
	cmd := exec.Command(command[0], append(command[1:], "./"+filepath.Base(program))...)
	cmd.Dir, cmd.Env, cmd.Stderr = filepath.Dir(program), []string{}, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	conn, err := dialWhenListening(socket)
	if err != nil {
		stop(cmd)
		return nil, fmt.Errorf("%s did not start: %w", command[0], err)
	}
	return &qemuTracee{a, cmd, newGDBClient(conn)}, nil
}

func dialWhenListening(socket string) (net.Conn, error) {
	// Only a failure waits this long, so it can allow for the busiest machine.
	deadline := time.Now().Add(2 * time.Minute)
	for {
		conn, err := net.Dial("unix", socket)
		if err == nil || time.Now().After(deadline) {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (t *qemuTracee) registers() (registers, error) {
	regs := make(registers, len(t.arch.registerNames))
	data, err := t.requestBytes("g")
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, regs)
	}
	return regs, err
}

func (t *qemuTracee) read(address Word, size int) ([]byte, error) {
	const maxChunk = 2048 // half of qemu's packet size
	data := make([]byte, 0, size)
	for len(data) < size {
		chunk, err := t.requestBytes("m%x,%x", uint64(address)+uint64(len(data)), min(size-len(data), maxChunk))
		if err != nil {
			return nil, err
		}
		data = append(data, chunk...)
	}
	return data, nil
}

func (t *qemuTracee) requestBytes(format string, args ...any) ([]byte, error) {
	reply, err := t.stub.request(format, args...)
	if err != nil {
		return nil, err
	}
	return hex.DecodeString(reply)
}

func (t *qemuTracee) step() (signal, error) { return t.resume("s") }

func (t *qemuTracee) runTo(address Word, deliver signal) (signal, error) {
	if _, err := t.stub.request("Z0,%x,4", uint64(address)); err != nil {
		return noSignal, err
	}
	command := "c"
	if deliver != noSignal {
		command = fmt.Sprintf("C%02x", gdbSignals[deliver])
	}
	stop, err := t.resume(command)
	if err == nil {
		_, err = t.stub.request("z0,%x,4", uint64(address))
	}
	return stop, err
}

func (t *qemuTracee) resume(command string) (signal, error) {
	reply, err := t.stub.request("%s", command)
	if err != nil {
		return noSignal, err
	}
	if reply[0] != 'S' && reply[0] != 'T' {
		return noSignal, errTerminated
	}
	var number int
	if _, err := fmt.Sscanf(reply[1:], "%2x", &number); err != nil {
		return noSignal, fmt.Errorf("stop reply %q: %w", reply, err)
	}
	switch stop := signal(slices.Index(gdbSignals, number)); {
	case stop < 0:
		return noSignal, fmt.Errorf("stop reply %q: real-time signals are not supported", reply)
	case stop != sigtrap:
		return stop, nil
	}
	return noSignal, nil
}

func (t *qemuTracee) mappings() ([]Mapping, error) {
	host, err := readProcMaps(t.cmd.Process.Pid)
	return guestMappings(host, t.arch.machine), err
}

func (t *qemuTracee) kill() {
	stop(t.cmd)
	_ = t.stub.conn.Close()
}

func stop(cmd *exec.Cmd) {
	_ = cmd.Process.Kill() // it may be gone already
	_ = cmd.Wait()
}
