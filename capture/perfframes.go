package capture

import (
	"math/bits"
	"slices"

	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// appendRecorded appends the frames that the kernel and the hardware have
// walked, and counts those that are the kernel's, which come first.
func appendRecorded(frames []unwind.Frame, r *perfdata.Sample) (_ []unwind.Frame, kernel int) {
	add := func(pc uint64, exact bool) {
		frames = append(frames, unwind.Frame{PC: pc, Method: unwind.Recorded, Exact: exact})
	}
	isUser := func(m perfdata.Mode) bool {
		return m == perfdata.User || m == perfdata.GuestUser || m == perfdata.Unknown && r.IP < kernelStart
	}
	ended := false // a zero address ends the walk of one mode
	for link := range r.Callchain() {
		if ended = link.Addr == 0 && !link.First || ended && !link.First; ended {
			continue
		}
		if add(link.Addr, link.First); !isUser(link.Mode) && kernel == len(frames)-1 {
			kernel++
		}
	}
	// An event may leave the interrupted mode out of its callchain, or have none.
	switch user := isUser(r.Mode); {
	case r.IP == 0:
	case user && len(frames) == 0:
		add(r.IP, true)
	case !user && kernel == 0:
		frames, kernel = slices.Insert(frames, 0, unwind.Frame{PC: r.IP, Method: unwind.Recorded, Exact: true}), 1
	}
	if len(r.Calls) > 0 {
		// The callchain gives the innermost address, and the LBR the call
		// instructions themselves.
		if frames = frames[:min(len(frames), kernel+1)]; len(frames) == kernel {
			add(r.Calls[0].To, true)
		}
		for _, call := range r.Calls {
			add(call.From, true)
		}
	}
	return frames, kernel
}

// userRegs returns the registers to unwind from, unless the user frames that
// were recorded say more.
func (p *perfSource) userRegs(r *perfdata.Sample, userFrames int) (machine.Regs, bool) {
	if len(r.Regs) == 0 || r.Mode.Guest() || len(r.Stack) == 0 && userFrames > 1 {
		return machine.Regs{}, false
	}
	if r.Compat {
		if !p.warnedCompat {
			p.warnedCompat = true
			p.in.warnf("process %d is a 32-bit program: such stacks are not unwound", r.PID)
		}
		return machine.Regs{}, false
	}
	regs, err := machine.PerfRegs(p.arch, r.Event.RegsMask, r.Regs)
	return regs, err == nil // the mask may lack the program counter
}

// addLeafCaller completes an arm64 callchain, whose user part starts at index
// leaf. A leaf function makes no frame record, so the kernel skips its caller;
// perf records the link register for that reason. Unwinding with that register
// and no stack finds a caller only where the register still holds it.
func (p *perfSource) addLeafCaller(r *perfdata.Sample, leaf int, space *module.Space) {
	const linkRegister = 30 // in DWARF's numbers and in perf's
	mask := r.Event.RegsMask
	if p.arch != machine.ARM64 || leaf == len(p.frames) || len(r.Regs) == 0 || len(r.Calls) > 0 || r.Compat || mask>>linkRegister&1 == 0 {
		return
	}
	if p.leaves == nil {
		p.leaves = unwind.New(&unwind.Options{MaxFrames: 2})
	}
	const anyStack = 1 << 32
	t := unwind.Thread{Regs: machine.NewRegs(p.arch, p.frames[leaf].PC, anyStack), Space: space}
	t.Regs.Set(linkRegister, r.Regs[bits.OnesCount64(mask&(1<<linkRegister-1))])
	found, _ := p.leaves.Append(make([]unwind.Frame, 0, 2), &t)
	if len(found) == 2 && (leaf+1 == len(p.frames) || p.frames[leaf+1].PC != found[1].PC) {
		p.frames = slices.Insert(p.frames, leaf+1, unwind.Frame{PC: found[1].PC, Method: unwind.Recorded})
	}
}
