//go:build linux && amd64

package gorule_test

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// An emulated is a static program under qemu-user, driven through its gdb stub.
type emulated struct {
	processMemory // qemu gives a static guest its own addresses
	t             *testing.T
	arch          machine.Arch
	path          string
	stderr        string // the file that receives it
	conn          net.Conn
	in            *bufio.Reader
	thread        string // the main one
}

// gdbSignals gives the protocol's numbers for the signals that occur.
var gdbSignals = map[syscall.Signal]uint64{
	syscall.SIGTRAP: 5, syscall.SIGABRT: 6, syscall.SIGSEGV: 11, syscall.SIGURG: 16, syscall.SIGUSR1: 30,
}

func startEmulated(t *testing.T, tg testenv.Target, env []string, path string, args ...string) *emulated {
	dir, err := os.MkdirTemp("", "") // a socket's path must be short
	must(t, err)
	socket := filepath.Join(dir, "gdb")
	cmd := testenv.Command(t, "", testenv.Tool(t, tg.QEMU), "-g", socket, path)
	cmd.Args, cmd.Env = append(cmd.Args, args...), append(cmd.Env, env...)
	stderr := filepath.Join(dir, "stderr")
	out, err := os.Create(stderr)
	must(t, err)
	defer func() { must(t, out.Close()) }()
	cmd.Stderr = out
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Wait(), os.RemoveAll(dir) }) // the end of the test kills it

	e := &emulated{t: t, arch: tg.Arch, path: path, stderr: stderr, processMemory: openMemory(t, cmd.Process.Pid)}
	listening := testenv.Eventually(func() bool {
		e.conn, err = net.Dial("unix", socket)
		return err == nil
	})
	if !listening {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.conn.Close() })
	must(t, e.conn.SetDeadline(time.Now().Add(20*time.Minute)))
	e.in = bufio.NewReader(e.conn)
	e.thread = strings.TrimPrefix(e.ask("qC"), "QC")
	return e
}

func (e *emulated) ask(format string, args ...any) string {
	packet := fmt.Sprintf(format, args...)
	var sum byte
	for _, b := range []byte(packet) {
		sum += b
	}
	_, err := fmt.Fprintf(e.conn, "+$%s#%02x", packet, sum) // acknowledges the last reply too
	must(e.t, err)
	reply, err := e.in.ReadString('#')
	must(e.t, err)
	_, err = e.in.Discard(2)
	must(e.t, err)
	return reply[strings.IndexByte(reply, '$')+1 : len(reply)-1]
}

func (e *emulated) resume(step bool, signal syscall.Signal) syscall.Signal {
	action := "c"
	if step {
		action = "s"
	}
	if signal != 0 {
		action = fmt.Sprintf("%s%02x", strings.ToUpper(action), gdbSignals[signal])
	}
	reply := e.ask("vCont;%s:%s", action, e.thread)
	if number, rest, ok := strings.Cut(strings.TrimPrefix(reply, "T"), "thread:"); ok && rest == e.thread+";" {
		n, _ := strconv.ParseUint(number, 16, 8)
		for signal := range gdbSignals {
			if gdbSignals[signal] == n {
				return signal
			}
		}
	}
	e.t.Fatalf("unexpected stop %q of thread %s", reply, e.thread)
	return 0
}

// runUntil lets all threads run until one gets signal, and makes that the one to read.
func (e *emulated) runUntil(signal syscall.Signal) {
	stop := fmt.Sprintf("T%02x", gdbSignals[signal])
	for reply := e.ask("c"); !strings.HasPrefix(reply, stop); reply = e.ask("C%s", reply[1:3]) {
		if !strings.HasPrefix(reply, "T") {
			e.t.Fatalf("the program ended with %q", reply)
		}
	}
}

// runTo lets the main thread run to addr.
func (e *emulated) runTo(addr uint64) {
	e.ask("Z0,%x,4", addr)
	e.resume(false, 0)
	e.ask("z0,%x,4", addr)
}

// regs relies on both targets sending 32 registers in DWARF's order, and then pc.
func (e *emulated) regs() machine.Regs {
	raw, err := hex.DecodeString(e.ask("g"))
	must(e.t, err)
	regs := machine.NewRegs(e.arch, binary.LittleEndian.Uint64(raw[8*32:]), 0)
	for reg := range machine.Reg(32) {
		regs.Set(reg, binary.LittleEndian.Uint64(raw[8*reg:]))
	}
	return regs
}

func (e *emulated) space(store *module.Store) (space *module.Space) {
	f, err := elf.Open(e.path)
	must(e.t, err)
	defer func() { must(e.t, f.Close()) }()
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			m := store.Module(module.Ref{Path: e.path})
			space = space.Map(module.Mapping{Start: p.Vaddr, End: p.Vaddr + p.Memsz, Offset: p.Off, Name: e.path, Module: m})
		}
	}
	return space
}
