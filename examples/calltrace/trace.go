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
// settings.go and summary.go read the other kinds of block.

const (
	magic = "CALLTRC1"
	// A trace with this magic has a block of settings, without which it would be misread.
	magicWithSettings = "CALLTRC2"

	blockHeadSize  = 8
	moduleSize     = 104 // without the block's head and the path
	eventsHeadSize = 32  // what stands between the block's head and its events
	eventSize      = 40  // without its counts

	maxBlockBytes = 1 << 20
	maxModules    = 4096
)

// The kinds of block.
const (
	moduleBlock   = 1
	eventBlock    = 2
	settingsBlock = 3
	threadBlock   = 4
	siteBlock     = 5
	functionBlock = 6
)

// The values of header.Stopped.
const (
	overBudget  = 1
	writeFailed = 2
)

// The bits of tracedModule.flags.
const (
	mainProgram  = 1 << 0
	instrumented = 1 << 1
)

var le = binary.LittleEndian

// A header starts a trace file. Its fields are exported for encoding/binary.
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
	serial uint32 // unique, whereas the kernel reuses a tid
	tid    uint32
	name   string
}

// An event is an entry to a function or an exit from it.
type event struct {
	time     uint64 // in nanoseconds
	pause    uint64 // how long the recorder had just spent growing the file
	exit     bool
	function uint64
	site     uint64 // the return address of the machine frame
	pc, sp   uint64 // where the hook was called; sp is 0 on a signal stack
	counts   counts // the thread's totals so far
}

// A trace is an open trace file.
type trace struct {
	file     io.ReaderAt
	header   header
	settings settings
	modules  []tracedModule
	cut      bool   // the file is shorter than the recorder made it
	start    uint64 // the time of the first event
}

// openTrace reads everything but the events. That takes a pass of its own,
// because a library from dlopen may be described after its first event.
func openTrace(file io.ReaderAt) (*trace, error) {
	t := &trace{file: file}
	err := binary.Read(io.NewSectionReader(file, 0, 1<<10), le, &t.header)
	if err != nil && !isEnd(err) {
		return nil, err
	}
	if !isTrace(t.header.Magic[:]) {
		return nil, errors.New("not a trace from calltrace.c")
	}
	return t, t.blocks(t.noteBlock)
}

func isTrace(head []byte) bool { return string(head) == magic || string(head) == magicWithSettings }

// knows reports whether a trace like t can have blocks of that kind.
func (t *trace) knows(kind uint32) bool {
	switch kind {
	case moduleBlock:
		return true
	case eventBlock:
		return !t.settings.summary
	case settingsBlock:
		return string(t.header.Magic[:]) == magicWithSettings
	case threadBlock, siteBlock, functionBlock:
		return t.settings.summary
	}
	return false
}

// noteBlock takes from a block what must be known before the events are replayed.
func (t *trace) noteBlock(kind uint32, body []byte) error {
	switch {
	case kind == eventBlock && len(body) >= eventsHeadSize+eventSize:
		first := decodeEvent(body[eventsHeadSize:]).time // 0 if the block is still empty
		if first != 0 && (t.start == 0 || first < t.start) {
			t.start = first
		}
	case kind == settingsBlock:
		return t.settings.decode(body)
	case kind == moduleBlock && len(body) >= moduleSize:
		if len(t.modules) == maxModules {
			return fmt.Errorf("more modules than the limit of %d", maxModules)
		}
		t.modules = append(t.modules, decodeModule(body))
	}
	return nil
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// blocks calls visit with each block, or what is left of the last one.
func (t *trace) blocks(visit func(kind uint32, body []byte) error) error {
	offset := uint64(binary.Size(t.header))
	r := bufio.NewReader(io.NewSectionReader(t.file, int64(offset), 1<<62))
	var head [blockHeadSize]byte
	var body []byte
	for offset < t.header.Used {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return t.stopReading(err)
		}
		kind, size := le.Uint32(head[:]), le.Uint32(head[4:])
		if !t.knows(kind) || size < blockHeadSize || size > maxBlockBytes {
			return fmt.Errorf("damaged block at byte %d: kind %d, %d bytes (the limit is %d)", offset, kind, size, maxBlockBytes)
		}
		bodySize := int(size - blockHeadSize)
		body = slices.Grow(body[:0], bodySize)[:bodySize]
		n, readErr := io.ReadFull(r, body)
		if err := visit(kind, body[:n]); err != nil {
			return err
		}
		if readErr != nil {
			return t.stopReading(readErr)
		}
		offset += uint64(size)
	}
	return nil
}

// stopReading returns err, unless it only says that the file ends early. That earns
// a notice, and the events so far are still of use.
func (t *trace) stopReading(err error) error {
	if isEnd(err) {
		t.cut = true
		return nil
	}
	return err
}

// events calls visit with each event. Those of one thread come in order.
func (t *trace) events(visit func(*threadID, event) error) error {
	size := eventSize + 8*len(t.settings.counters)
	return t.blocks(func(kind uint32, body []byte) error {
		if kind != eventBlock || len(body) < eventsHeadSize {
			return nil
		}
		id := &threadID{serial: le.Uint32(body), tid: le.Uint32(body[4:]), name: cString(body[8:24])}
		pause := le.Uint64(body[24:])
		// The rest of a block that is not full holds zeros.
		for b := body[eventsHeadSize:]; len(b) >= size && le.Uint64(b) != 0; b = b[size:] {
			e := decodeEvent(b)
			for i := range t.settings.counters {
				e.counts[i] = le.Uint64(b[eventSize+8*i:])
			}
			e.pause = pause
			pause = 0 // it came before the block's first event only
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
		time:     stamp >> 1,
		exit:     stamp&1 != 0,
		function: le.Uint64(b[8:]),
		site:     le.Uint64(b[16:]),
		pc:       le.Uint64(b[24:]),
		sp:       le.Uint64(b[32:]),
	}
}

func decodeModule(b []byte) tracedModule {
	id := b[40:moduleSize]
	idSize := min(le.Uint32(b[36:]), uint32(len(id)))
	return tracedModule{
		start:    le.Uint64(b),
		end:      le.Uint64(b[8:]),
		bias:     le.Uint64(b[16:]),
		codeHash: le.Uint64(b[24:]),
		flags:    le.Uint32(b[32:]),
		buildID:  hex.EncodeToString(id[:idSize]),
		path:     cString(b[moduleSize:]),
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
	case h.Stopped == overBudget && t.settings.summary:
		early("the summary filled the %d bytes that could be mapped", h.Budget)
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
	return append(notices, t.settings.notices()...)
}
