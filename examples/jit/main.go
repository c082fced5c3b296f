// Jit shows how a runtime that generates code teaches unspool to unwind it and
// name it: one type is both a module.Stepper and a module.Resolver.
//
//	go run ./examples/jit
//
// The runtime and its stopped thread are made up, so that this runs anywhere.
// One that writes .eh_frame or a perf map needs no such type: a cfi.Table is a
// Stepper, and a symbol.Table a Resolver.
package main

import (
	"encoding/binary"
	"fmt"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A method is compiled x86-64 code. It begins with "sub $frameSize, %rsp".
type method struct {
	name       string
	line       int
	start, end uint64
	frameSize  uint64
	entry      bool // where a thread starts
}

// A codeCache never changes, which makes it safe for concurrent use.
type codeCache []method

func (c codeCache) find(addr uint64) (method, bool) {
	for _, m := range c {
		if m.start <= addr && addr < m.end {
			return m, true
		}
	}
	return method{}, false
}

// Step turns regs into the caller's. Declining leaves the frame to the
// unwinder's own methods.
func (c codeCache) Step(regs *machine.Regs, mem machine.Memory, addr uint64) (machine.Outcome, error) {
	m, ok := c.find(addr)
	if !ok {
		return machine.Declined, nil
	}
	if m.entry {
		return machine.Outermost, nil
	}
	slot := regs.SP()
	if addr != m.start { // else the frame is not made yet
		slot += m.frameSize
	}
	var word [8]byte
	if _, err := mem.ReadMemory(word[:], slot); err != nil {
		return machine.Declined, err
	}
	// Registers left as they are count as preserved. Forget any that are not.
	regs.SetPC(binary.LittleEndian.Uint64(word[:]))
	regs.SetSP(slot + 8)
	return machine.Called, nil
}

// Resolve names addr. It could append inlined calls too, innermost first.
func (c codeCache) Resolve(dst []symbol.Location, addr uint64) ([]symbol.Location, error) {
	if m, ok := c.find(addr); ok {
		dst = append(dst, symbol.Location{Function: m.name, Offset: addr - m.start, File: "shop.lua", Line: m.line})
	}
	return dst, nil
}

func main() {
	code := codeCache{
		{name: "<main chunk>", line: 1, start: 0x7000, end: 0x7100, entry: true},
		{name: "checkout", line: 12, start: 0x7100, end: 0x7200, frameSize: 24},
		{name: "total", line: 30, start: 0x7200, end: 0x7300, frameSize: 8},
	}
	// A real program lays this over the Space of its capture, and the stack then
	// goes on through native code. Map returns a new Space.
	var space *module.Space
	space = space.Map(module.Mapping{Start: 0x7000, End: 0x8000, Name: "jit", Stepper: code, Resolver: code})

	const sp = 0x7ffc0000
	stack, _ := binary.Append(nil, binary.LittleEndian, []uint64{
		0, 0x7142, // total's frame, and its return to checkout
		0, 0, 0, 0x7019, // checkout's, and its return to the main chunk
	})
	thread := unwind.Thread{
		Regs:  machine.NewRegs(machine.AMD64, 0x7230, sp),
		Space: space,
		Stack: machine.Bytes{Addr: sp, Data: stack},
	}

	frames, end := unwind.New(nil).Append(nil, &thread)
	symbolizer := symbol.New(nil)
	for _, f := range frames {
		locations, _ := symbolizer.AppendProcess(nil, space, f.Addr())
		for _, l := range locations {
			fmt.Printf("%#x %s at %s:%d (%v)\n", f.PC, l.Function, l.File, l.Line, f.Method)
		}
	}
	fmt.Println(end.Reason)
}
