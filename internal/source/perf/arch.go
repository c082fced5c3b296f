package perf

import (
	"cmp"
	"fmt"
	"math/bits"
	"runtime"
	"slices"

	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// kernelStart is below every kernel address of every architecture.
const kernelStart = 0xff00000000000000

// The registers that "perf record --call-graph dwarf" asks for.
const (
	amd64RegsMask   = 0xff0fff // all but DS, ES, FS and GS
	riscv64RegsMask = 1<<32 - 1
	arm64RegsMask   = 1<<33 - 1 // and more, on a processor with SVE
)

// findArch returns the recording's architecture. One that was cut off has lost
// the name of that, but perf's choice of registers shows it, and so do the files.
func (p *replay) findArch(e *perfdata.Event) (machine.Arch, error) {
	if name := p.header.Arch; name != "" {
		arch, err := machine.ParseArch(name)
		if err != nil {
			return 0, fmt.Errorf("recorded on %q: only x86-64, arm64 and riscv64 are supported", name)
		}
		return arch, nil
	}
	switch {
	case e.RegsMask == amd64RegsMask:
		return machine.AMD64, nil
	case e.RegsMask == riscv64RegsMask:
		return machine.RISCV64, nil
	case e.RegsMask&arm64RegsMask == arm64RegsMask:
		return machine.ARM64, nil
	}
	host, _ := machine.ParseArch(runtime.GOARCH)
	return cmp.Or(p.files.archOfFirst(), host, machine.AMD64), nil
}

// hasExecuted reports whether the user registers of r, whose PC is given, are from
// after the instruction there. Intel's PEBS records them when an instruction has
// retired, and the kernel puts back only that instruction's address (its
// arch/x86/events/intel/ds.c). A sample in the kernel has ordinary user registers.
func (p *replay) hasExecuted(r *perfdata.Sample, pc uint64) bool {
	return p.arch == machine.AMD64 && r.ExactIP && isUserMode(r.Mode, pc)
}

// On this architecture perf records the link register along with a callchain.
const (
	linkRegisterArch = machine.ARM64
	linkRegister     = 30 // in DWARF's numbers and in perf's
)

// addLeafCaller completes such a callchain, whose user part starts at index leaf.
// A leaf function makes no frame record, so the kernel skips its caller. Unwinding
// with the link register and no stack finds a caller only where the register
// still holds it.
func (p *replay) addLeafCaller(r *perfdata.Sample, leaf int, space *module.Space) {
	link, hasLink := linkRegisterOf(r)
	hasUserCallchain := leaf < len(p.frames) && len(r.Calls) == 0
	if !hasLink || !hasUserCallchain {
		return
	}
	if p.leafUnwinder == nil {
		p.leafUnwinder = unwind.New(&unwind.Options{MaxFrames: 2})
	}
	const anySP = 1 << 32 // no memory is read
	t := unwind.Thread{Regs: machine.NewRegs(p.arch, p.frames[leaf].PC, anySP), Space: space}
	t.Regs.Set(linkRegister, link)
	found, _ := p.leafUnwinder.Append(make([]unwind.Frame, 0, 2), &t)
	if len(found) < 2 {
		return
	}
	caller := found[1].PC
	alreadyThere := leaf+1 < len(p.frames) && p.frames[leaf+1].PC == caller
	if !alreadyThere {
		p.frames = slices.Insert(p.frames, leaf+1, recordedFrame(caller, false))
	}
}

func linkRegisterOf(r *perfdata.Sample) (value uint64, ok bool) {
	const bit = 1 << linkRegister
	mask := r.Event.RegsMask
	if len(r.Regs) == 0 || r.Compat || mask&bit == 0 {
		return 0, false
	}
	// Regs has a value for each bit of the mask, from the lowest up.
	return r.Regs[bits.OnesCount64(mask&(bit-1))], true
}

// anchorSection returns the section of a vmlinux that starts at a symbol, which is
// _text or _stext. arm64 has _text before _stext, on its boot header.
func anchorSection(arch machine.Arch, anchor string) string {
	if arch == machine.ARM64 && anchor == "_text" {
		return ".head.text"
	}
	return ".text"
}
