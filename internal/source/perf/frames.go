package perf

import (
	"slices"

	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// recordedFrames returns the frames that the kernel and the hardware have walked,
// and counts those that are the kernel's, which come first. It reuses buf.
func recordedFrames(buf []unwind.Frame, r *perfdata.Sample) (frames []unwind.Frame, kernelFrames int) {
	frames = buf[:0]

	// A callchain has a part for each mode. A zero return address ends its part.
	partEnded := false
	for link := range r.Callchain() {
		if link.First {
			partEnded = false
		} else if link.Addr == 0 {
			partEnded = true
		}
		if partEnded {
			continue
		}
		if kernelFrames == len(frames) && !isUserMode(link.Mode, r.IP) {
			kernelFrames++
		}
		frames = append(frames, recordedFrame(link.Addr, link.First))
	}

	// An event may leave the interrupted mode out of its callchain, or have none.
	if r.IP != 0 {
		inUser := isUserMode(r.Mode, r.IP)
		switch {
		case inUser && len(frames) == 0:
			frames = append(frames, recordedFrame(r.IP, true))
		case !inUser && kernelFrames == 0:
			frames = slices.Insert(frames, 0, recordedFrame(r.IP, true))
			kernelFrames = 1
		}
	}

	// The processor's last branch record (LBR) replaces the user frames but the
	// innermost. It holds the call instructions themselves, not return addresses.
	if len(r.Calls) > 0 {
		if len(frames) > kernelFrames {
			frames = frames[:kernelFrames+1]
		} else {
			frames = append(frames, recordedFrame(r.Calls[0].To, true))
		}
		for _, call := range r.Calls {
			frames = append(frames, recordedFrame(call.From, true))
		}
	}
	return frames, kernelFrames
}

func recordedFrame(pc uint64, exact bool) unwind.Frame {
	return unwind.Frame{PC: pc, Method: unwind.Recorded, Exact: exact}
}

// isUserMode goes by the sample's instruction pointer if the mode is unknown.
func isUserMode(mode perfdata.Mode, ip uint64) bool {
	if mode == perfdata.Unknown {
		return ip < kernelStart
	}
	return mode == perfdata.User || mode == perfdata.GuestUser
}

// userRegs returns the registers to unwind from, and reports whether there are
// any that are better than the user frames that were recorded.
func (p *replay) userRegs(r *perfdata.Sample, userFrames int) (machine.Regs, bool) {
	callchainSaysMore := len(r.Stack) == 0 && userFrames > 1
	if len(r.Regs) == 0 || r.Mode.Guest() || callchainSaysMore {
		return machine.Regs{}, false
	}
	if r.Compat {
		if !p.warnedOf32Bit {
			p.warnedOf32Bit = true
			p.in.Warnf("process %d is a 32-bit program: such stacks are not unwound", r.PID)
		}
		return machine.Regs{}, false
	}
	regs, err := machine.PerfRegs(p.arch, r.Event.RegsMask, r.Regs)
	return regs, err == nil // the mask may lack the program counter
}
