package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
)

// This file reads the structures of testdata/calltrace.c: a header, and then
// blocks that each describe a module or hold some events of one thread.

const (
	magic = "CALLTRC1"

	blockHeadSize = 8
	moduleSize    = 104 // without the block's head and the path
	eventsSize    = 32  // without the block's head and the events
	eventSize     = 40

	moduleBlock = 1
	eventBlock  = 2

	overBudget  = 1
	writeFailed = 2

	mainProgram  = 1 << 0
	instrumented = 1 << 1

	maxBlockBytes = 1 << 20
	maxModules    = 4096
)

var le = binary.LittleEndian

type header struct {
	Magic           [8]byte
	PID, HookCost   uint32
	Stopped, Exited uint32
	Budget, Used    uint64
	Dropped         uint64
}

// A tracedModule is an ELF file as the traced process had loaded it.
type tracedModule struct {
	start, end, bias uint64
	codeHash         uint64
	flags            uint32
	buildID, path    string
}

// A threadID says whose events a block holds.
type threadID struct {
	serial, tid uint32
	name        string
}

// An event is an entry to a function or an exit from it.
type event struct {
	time     uint64 // in nanoseconds
	pause    uint64 // how long the recorder had just spent growing the file
	exit     bool
	function uint64
	site     uint64 // the return address of the machine frame
	pc, sp   uint64 // where the hook was called; sp is 0 on a signal stack
}

// A trace is an open trace file.
type trace struct {
	file    io.ReaderAt
	header  header
	modules []tracedModule
	cut     bool   // the file is shorter than the recorder made it
	start   uint64 // the time of the first event
}

// openTrace reads everything but the events. That takes a pass of its own,
// because a library from dlopen may be described after its first event.
func openTrace(file io.ReaderAt) (*trace, error) {
	t := &trace{file: file}
	err := binary.Read(io.NewSectionReader(file, 0, 1<<10), le, &t.header)
	if err != nil && !isEnd(err) {
		return nil, err
	}
	if string(t.header.Magic[:]) != magic {
		return nil, errors.New("not a trace from calltrace.c")
	}
	err = t.blocks(func(kind uint32, body []byte) error {
		switch {
		case kind == eventBlock && len(body) >= eventsSize+eventSize:
			if time := decodeEvent(body[eventsSize:]).time; time != 0 && (t.start == 0 || time < t.start) {
				t.start = time
			}
		case kind == moduleBlock && len(body) >= moduleSize:
			if len(t.modules) == maxModules {
				return fmt.Errorf("more modules than the limit of %d", maxModules)
			}
			t.modules = append(t.modules, decodeModule(body))
		}
		return nil
	})
	return t, err
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// blocks calls visit with each block, or what is left of the last one.
func (t *trace) blocks(visit func(kind uint32, body []byte) error) error {
	at := uint64(binary.Size(t.header))
	r := bufio.NewReader(io.NewSectionReader(t.file, int64(at), 1<<62))
	buf := make([]byte, blockHeadSize)
	for at < t.header.Used {
		_, err := io.ReadFull(r, buf[:blockHeadSize])
		if err == nil {
			kind, size := le.Uint32(buf), le.Uint32(buf[4:])
			if size < blockHeadSize || size > maxBlockBytes || kind != moduleBlock && kind != eventBlock {
				return fmt.Errorf("damaged block at byte %d: kind %d, %d bytes (the limit is %d)", at, kind, size, maxBlockBytes)
			}
			var n int
			buf = slices.Grow(buf[:0], int(size))[:size]
			n, err = io.ReadFull(r, buf[:size-blockHeadSize])
			if err := visit(kind, buf[:n]); err != nil {
				return err
			}
			at += uint64(size)
		}
		if isEnd(err) {
			t.cut = true
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// events calls visit with each event. Those of one thread come in order.
func (t *trace) events(visit func(*threadID, event) error) error {
	return t.blocks(func(kind uint32, body []byte) error {
		if kind != eventBlock || len(body) < eventsSize {
			return nil
		}
		id := &threadID{serial: le.Uint32(body), tid: le.Uint32(body[4:]), name: cString(body[8:24])}
		pause := le.Uint64(body[24:])
		for b := body[eventsSize:]; len(b) >= eventSize && le.Uint64(b) != 0; b = b[eventSize:] {
			e := decodeEvent(b)
			e.pause, pause = pause, 0
			if err := visit(id, e); err != nil {
				return err
			}
		}
		return nil
	})
}

func decodeEvent(b []byte) event {
	stamp := le.Uint64(b)
	return event{
		time: stamp >> 1, exit: stamp&1 != 0,
		function: le.Uint64(b[8:]), site: le.Uint64(b[16:]),
		pc: le.Uint64(b[24:]), sp: le.Uint64(b[32:]),
	}
}

func decodeModule(b []byte) tracedModule {
	id := b[40:moduleSize]
	return tracedModule{
		start: le.Uint64(b), end: le.Uint64(b[8:]), bias: le.Uint64(b[16:]),
		codeHash: le.Uint64(b[24:]), flags: le.Uint32(b[32:]),
		buildID: hex.EncodeToString(id[:min(le.Uint32(b[36:]), uint32(len(id)))]),
		path:    cString(b[moduleSize:]),
	}
}

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// notices says in what ways the trace is less than the whole run.
func (t *trace) notices() []string {
	var notices []string
	early := func(format string, args ...any) {
		notices = append(notices, "the capture stopped early: "+fmt.Sprintf(format, args...))
	}
	switch h := t.header; {
	case h.Stopped == overBudget:
		early("it reached its budget of %d bytes; raise CALLTRACE_BUDGET", h.Budget)
	case h.Stopped == writeFailed:
		early("the trace could not grow; is the disk full?")
	case h.Exited == 0:
		early("the program crashed, was killed, called exec or _exit, or is still running")
	}
	if t.cut {
		early("the file has been cut short of its %d bytes", t.header.Used)
	}
	if n := t.header.Dropped; n > 0 {
		notices = append(notices, fmt.Sprintf("%d events were dropped because they interrupted the recorder, as a signal handler may", n))
	}
	return notices
}
