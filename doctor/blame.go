package doctor

import (
	"path"
	"slices"
	"strings"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// unnamedCause is why a site has no name.
func unnamedCause(site *stacks.Site) Problem {
	switch {
	case isKernel(site):
		return NoKernelSymbols
	case !site.Mapped():
		return UnmappedCode
	case site.Module == nil:
		return NoJITSymbols
	case site.Module.Err != nil:
		return fileProblem(site.Module.Err)
	}
	return NoSymbols
}

// isKernel holds on all three architectures, which give the kernel the upper
// half of the address space.
func isKernel(site *stacks.Site) bool {
	return int64(site.Addr) < 0 && (site.Mapped() || site.Addr>>56 == 0xff)
}

// blameEnd finds the cause of a stack that ended early.
func (d *diagnosis) blameEnd(st *stacks.MachineStack) {
	switch st.End.Reason {
	case unwind.Complete:
	case unwind.ZeroLink:
		// No thread starts in generated code, so there the zero is no mark.
		if problem, site := stepCause(st); problem == NoJITUnwinding {
			d.blame(problem, site)
		}
	case unwind.RecordedOnly:
		d.blameChain(st.Sites)
	case unwind.Truncated:
		d.blame(ShortStackCopy, nil)
	case unwind.OtherStack:
		if !isIdleInGo(st) {
			d.blame(OtherStack, nil)
		}
	case unwind.FrameLimit:
		d.blame(FrameLimit, nil)
	default:
		d.blame(stepCause(st))
	}
}

// isIdleInGo knows a thread that its goroutine has left in Go's scheduler. It
// has no more callers, so no capture would give them.
func isIdleInGo(st *stacks.MachineStack) bool {
	if st.End.Err == nil || len(st.Sites) == 0 {
		return false // the way back may merely be missing from the capture
	}
	name := st.Sites[len(st.Sites)-1].Locations[0].Function
	return name == "runtime.mcall" || name == "runtime.morestack"
}

// blameChain judges a stack that the kernel walked, nearly always by frame
// pointer, by the functions on it.
func (d *diagnosis) blameChain(sites []*stacks.Site) {
	sites = withoutStrays(sites)
	for _, site := range sites[:startUp(sites)] {
		if d.lacksFramePointer(site) {
			d.blame(NoFramePointers, site)
		}
	}
	if site := d.breakIn(sites); site != nil {
		d.blame(NoFramePointers, site)
	}
}

// withoutStrays drops the unmapped addresses at which a chain ends: those are
// what a walk reads once the frame pointer register holds something else.
func withoutStrays(sites []*stacks.Site) []*stacks.Site {
	for len(sites) > 0 && unnamedCause(sites[len(sites)-1]) == UnmappedCode {
		sites = sites[:len(sites)-1]
	}
	return sites
}

// breakIn returns the site at which a chain stopped for want of a frame
// pointer, or nil. A leaf needs none, so its module is judged as well: the
// caller that lacked one is not on the chain.
func (d *diagnosis) breakIn(sites []*stacks.Site) *stacks.Site {
	if len(sites) == 0 {
		return nil
	}
	last := sites[len(sites)-1]
	if last.Module == nil || isKernel(last) || mayBeOutermost(last) {
		return nil
	}
	if d.lacksFramePointer(last) || last.Exact && d.note(&last.Mapping).exam().FramePointers.below(enoughFramePointers) {
		return last
	}
	return nil
}

// mayBeOutermost allows that a stripped C library has no names for its start-up code.
func mayBeOutermost(site *stacks.Site) bool {
	return hasStartUpName(site) || !site.Exact && !site.Named() && isCLibrary(site.Mapping.Name)
}

// blameUnnamed counts the frames without a name. Those that a broken chain
// strayed to count against what broke it.
func (d *diagnosis) blameUnnamed(st *stacks.MachineStack) {
	var broken *stacks.Site
	kept := withoutStrays(st.Sites)
	if st.End.Reason == unwind.RecordedOnly {
		broken = d.breakIn(kept)
	}
	for i, site := range st.Sites {
		if site.Named() || st.IsTrampoline(i) {
			continue
		}
		d.report.Unnamed++
		if broken != nil && i >= len(kept) {
			d.link(NoFramePointers, broken).frames++
		} else {
			d.link(unnamedCause(site), site).frames++
		}
	}
}

// stepCause is why the step from a stack's last frame failed, and where.
func stepCause(st *stacks.MachineStack) (Problem, *stacks.Site) {
	if len(st.Sites) == 0 {
		return MissingRegisters, nil
	}
	last := st.Sites[len(st.Sites)-1]
	switch {
	case !last.Mapped():
		return UnmappedCode, nil
	case last.Module == nil:
		return NoJITUnwinding, last
	case last.Module.Err != nil:
		return fileProblem(last.Module.Err), last
	}
	switch st.End.Reason {
	case unwind.NoRule:
		return NoUnwindTables, last
	case unwind.BadRule:
		return BadUnwindTables, last
	case unwind.NoModule:
		return WrongFile, last // it could be opened, so it has changed since
	case unwind.Unmapped:
		return UnmappedCode, nil
	case unwind.Unreadable:
		return MissingMemory, nil
	case unwind.UnknownRegister:
		return MissingRegisters, nil
	}
	return CorruptStack, nil
}

// blameMethods finds what kept the chosen methods from giving the whole stack.
// How their walk ended does not tell: it passes a function without a frame
// pointer unawares, one frame short, and nearly always stops in the C library.
// So every frame of the whole stack is put to the test.
func (d *diagnosis) blameMethods(chosen, whole *stacks.MachineStack) {
	body := startUp(whole.Sites)
	samePC := func(a, b unwind.Frame) bool { return a.PC == b.PC }
	if len(chosen.Frames) >= body && slices.EqualFunc(chosen.Frames[:body], whole.Frames[:body], samePC) {
		return
	}
	byFramePointer := slices.Contains(d.methods, unwind.FramePointer)
	explained := false
	for i, site := range whole.Sites[:body-1] {
		needed := whole.Frames[i+1].Method
		switch {
		case site.Module == nil || needed == unwind.Recorded || needed == unwind.Signal || slices.Contains(d.methods, needed):
		case byFramePointer && d.lacksFramePointer(site):
			d.blame(NoFramePointers, site)
			explained = true
		case !byFramePointer && (needed == unwind.Instructions || needed == unwind.FramePointer):
			d.blame(NoUnwindTables, site)
			explained = true
		}
	}
	if !explained {
		d.blame(TooFewMethods, nil)
	}
}

func (d *diagnosis) lacksFramePointer(site *stacks.Site) bool {
	if site.Module == nil || !site.HasELFAddr || isKernel(site) {
		return false
	}
	addr := site.ELFAddr
	if !site.Exact {
		addr--
	}
	return d.note(&site.Mapping).exam().functions.at(addr).frame == withoutPointer
}

// startUp returns the index at which the C library's start-up frames begin.
// Losing those that lie above main or a thread's function costs nothing.
func startUp(sites []*stacks.Site) int {
	n := len(sites)
	// The program's own _start stands above the C library's frames.
	if n > 1 && isStartUp(sites[n-2]) {
		n--
	}
	for n > 0 && isStartUp(sites[n-1]) {
		n--
	}
	return n
}

func isStartUp(site *stacks.Site) bool {
	return hasStartUpName(site) || site.Module != nil && isCLibrary(site.Mapping.Name)
}

func hasStartUpName(site *stacks.Site) bool {
	switch site.Locations[0].Function {
	case "_start", "__libc_start_main", "__libc_start_main_impl", "__libc_start_call_main", "libc_start_main_stage2",
		"start_thread", "thread_start", "__thread_start", "clone", "__clone", "clone3", "__clone3":
		return true
	}
	return false
}

// isCLibrary knows glibc, musl and their loaders by file name.
func isCLibrary(file string) bool {
	name := path.Base(file)
	return slices.ContainsFunc([]string{"libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "ld-linux", "ld-2.", "ld-musl-"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
