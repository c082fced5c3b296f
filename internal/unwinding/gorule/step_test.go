//go:build linux && amd64

package gorule_test

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"slices"
	"sort"
	"strings"
	"syscall"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

var allSteps = flag.Bool("allsteps", false, "step through the whole workload under qemu too, at 3 ms a step")

// A tracee is a stopped program.
type tracee interface {
	machine.Memory
	// resume delivers signal, if not 0, and returns the one that stops the main thread next.
	resume(step bool, signal syscall.Signal) syscall.Signal
	regs() machine.Regs
	space(*module.Store) *module.Space
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// TestEveryInstruction steps through testdata/steps, keeps the true stack by
// watching calls and returns, and unwinds at every instruction.
func TestEveryInstruction(t *testing.T) {
	for _, toolchain := range testenv.GoToolchains() {
		for _, tg := range testenv.Targets {
			if tg.QEMU != "" && !toolchain.Thorough {
				continue
			}
			t.Run(toolchain.Name+"/"+tg.Arch.String(), func(t *testing.T) { stepThrough(t, toolchain, tg, true) })
		}
		// Without libc the runtime has a signal trampoline of its own.
		t.Run(toolchain.Name+"/no-cgo", func(t *testing.T) { stepThrough(t, toolchain, testenv.Targets[0], false) })
	}
}

func stepThrough(t *testing.T, toolchain testenv.Go, tg testenv.Target, cgo bool) {
	linking := "-static"
	if tg.QEMU == "" {
		linking = "-Wl,-z,now"
	}
	path := toolchain.Build(t, tg, cgo, "testdata/steps", "-ldflags=-w -extldflags="+linking)
	s := stepper{t: t, arch: tg.Arch, symbols: readSymbols(t, path)}
	s.lacksGRegister = tg.Arch == machine.AMD64 && toolchain.Before("go1.17")
	s.stopMonitor(path)
	if tg.QEMU == "" {
		s.tracee = startPtraced(t, path)
	} else {
		s.tracee = startEmulated(t, tg, nil, path)
	}

	wanted := []string{"morestack", "gogo", "mcall"}
	if tg.QEMU != "" && !*allSteps {
		s.run("runtime.goschedImpl")
	} else {
		s.run("main.main")
		wanted = append(wanted, "systemstack", "sigtramp", "sigpanic", "asyncPreempt")
		if cgo {
			wanted = append(wanted, "asmcgocall", "cgocallback")
		}
	}
	t.Logf("%d of %d stacks were complete", s.complete, len(s.checked))
	for _, name := range wanted {
		if !t.Failed() && !s.visited["runtime."+name] {
			t.Errorf("never reached runtime.%s", name)
		}
	}
}

// symbols are a program's, by address.
type symbols []elf.Symbol

func readSymbols(t *testing.T, path string) symbols {
	f, err := elf.Open(path)
	must(t, err)
	defer func() { must(t, f.Close()) }()
	all, err := f.Symbols()
	must(t, err)
	all = slices.DeleteFunc(all, func(s elf.Symbol) bool { return s.Size == 0 })
	slices.SortFunc(all, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	return all
}

// at returns the symbol that holds addr, or the zero one.
func (s symbols) at(addr uint64) elf.Symbol {
	if i := sort.Search(len(s), func(i int) bool { return s[i].Value > addr }) - 1; i >= 0 && addr-s[i].Value < s[i].Size {
		return s[i]
	}
	return elf.Symbol{}
}

func (s symbols) name(addr uint64) string { return strings.TrimSuffix(s.at(addr).Name, ".abi0") }

func (s symbols) address(name string) uint64 {
	return s[slices.IndexFunc(s, func(s elf.Symbol) bool { return s.Name == name })].Value
}

// A caller is a frame of the true stack.
type caller struct {
	pc    uint64
	exact bool
}

type stepper struct {
	t *testing.T
	tracee
	arch    machine.Arch
	symbols symbols

	lacksGRegister bool // so that no switch but that of asmcgocall can be crossed

	unwinder *unwind.Unwinder
	mappings *module.Space
	blocks   blockCache
	callers  []caller // outermost first
	inReturn bool     // from a signal handler

	checked         map[[2]uint64]bool // by address and depth
	visited         map[string]bool
	complete, wrong int
}

// stopMonitor makes runtime.retake return at once. It preempts a goroutine that
// has run for 10 ms, and at this pace the program would do little else.
func (s *stepper) stopMonitor(path string) {
	data, err := os.ReadFile(path)
	must(s.t, err)
	f, err := objfile.Parse(path, data)
	must(s.t, err)
	ret := map[machine.Arch][]byte{machine.AMD64: {0xc3}, machine.ARM64: {0xc0, 3, 0x5f, 0xd6}, machine.RISCV64: {0x67, 0x80, 0, 0}}
	copy(f.At(s.symbols.address("runtime.retake")), ret[s.arch])
	must(s.t, os.WriteFile(path, data, 0o700))
}

// lengthy lists ordinary functions that only the main thread calls, and that are not
// stepped under qemu, for want of time.
var lengthy = []string{
	"runtime.copystack", "runtime.stoplockedm", "runtime.gentraceback", "runtime.isAsyncSafePoint",
	"runtime.(*unwinder).initAt", "runtime.(*unwinder).next",
}

// run steps from the workload's start until it is in the function named.
func (s *stepper) run(until string) {
	for regs := s.start(); s.wrong < 5; {
		name := s.symbols.name(regs.PC())
		if name == until {
			return
		}
		s.check(&regs)
		if e, slow := s.tracee.(*emulated); slow && slices.Contains(lengthy, name) {
			top := len(s.callers) - 1
			e.runTo(s.callers[top].pc)
			regs, s.callers = s.regs(), s.callers[:top]
			continue
		}
		signal := s.resume(true, 0)
		before := regs
		regs = s.regs()
		s.track(&before, &regs)
		if signal != syscall.SIGTRAP {
			interrupted := regs.PC()
			s.resume(true, signal)
			regs = s.regs()
			s.callers = append(s.callers, caller{interrupted, true}, caller{s.links(&regs)[0], true})
		}
	}
}

// start runs to the workload's first instruction.
func (s *stepper) start() machine.Regs {
	for signal := syscall.Signal(0); signal != syscall.SIGUSR1; {
		signal = s.resume(false, signal)
	}
	regs := s.regs()
	for entry := s.symbols.address("main.workload"); regs.PC() != entry; regs = s.regs() {
		s.resume(true, 0)
	}

	store := module.NewStore(nil)
	s.t.Cleanup(func() { must(s.t, store.Close()) })
	s.unwinder, s.mappings = unwind.New(nil), s.space(store)
	s.checked, s.visited = map[[2]uint64]bool{}, map[string]bool{}

	frames, _ := s.unwinder.Append(nil, &unwind.Thread{Regs: regs, Space: s.mappings, Memory: s.tracee})
	var names []string
	for _, f := range slices.Backward(frames[1:]) {
		s.callers, names = append(s.callers, caller{pc: f.PC}), append(names, s.symbols.name(f.Addr()))
	}
	if !slices.Equal(names, []string{"runtime.goexit", "runtime.main", "main.main"}) {
		s.t.Fatalf("the workload's callers are %q", names)
	}
	return regs
}

// links returns the values in which a call may just have left its return address.
func (s *stepper) links(regs *machine.Regs) []uint64 {
	get := func(reg machine.Reg) uint64 { v, _ := regs.Get(reg); return v }
	switch s.arch {
	case machine.ARM64:
		return []uint64{get(30)}
	case machine.RISCV64:
		return []uint64{get(1), get(5)} // the second for morestack
	}
	var top [8]byte
	_, err := s.ReadMemory(top[:], regs.SP())
	must(s.t, err)
	return []uint64{binary.LittleEndian.Uint64(top[:])}
}

// track updates the true stack for one step.
func (s *stepper) track(before, after *machine.Regs) {
	from, to := s.symbols.at(before.PC()), s.symbols.at(after.PC())
	top := len(s.callers) - 1
	arrivedAtEntry := to.Value == after.PC() && before.PC() != after.PC()
	mayCall := from != to || arrivedAtEntry
	if s.arch == machine.AMD64 {
		mayCall = after.SP() == before.SP()-8
	}
	if mayCall {
		for _, link := range s.links(after) {
			if link-before.PC()-1 < 8 && link != after.PC() {
				s.callers = append(s.callers, caller{pc: link})
				return
			}
		}
	}
	switch leaves := from != to; {
	case after.PC() == s.callers[top].pc:
		s.inReturn = s.callers[top].exact && s.callers[top-1].exact
		s.callers = s.callers[:top]
	case s.inReturn && leaves:
		// The handler has either injected a call, or let the code go on.
		s.inReturn = false
		if to == s.symbols.at(s.callers[top].pc) {
			s.callers = s.callers[:top]
		}
	case (from.Name == "gogo" || from.Name == "runtime.gogo") && leaves && to.Value != after.PC():
		// It resumes the innermost frame of that function, unless it has made a call.
		for i, c := range slices.Backward(s.callers) {
			if s.symbols.at(c.pc) == to {
				s.callers = s.callers[:i]
				break
			}
		}
	}
}

// deadEnds are the functions from which the way back may be gone.
var deadEnds = []string{"runtime.mcall", "gogo", "runtime.gogo", "runtime.morestack", "runtime.asmcgocall"}

func (s *stepper) check(regs *machine.Regs) {
	key := [2]uint64{regs.PC(), uint64(len(s.callers))}
	if s.checked[key] {
		return
	}
	s.checked[key], s.visited[s.symbols.name(regs.PC())] = true, true

	s.blocks.reset(s.tracee)
	thread := unwind.Thread{Regs: *regs, Space: s.mappings, Memory: &s.blocks}
	frames, end := s.unwind(&thread)
	if end.Reason == unwind.Complete {
		s.complete++
	}
	whole := len(frames) == len(s.callers)+1
	claimsWhole := end.Reason == unwind.Complete
	if !s.isPrefix(frames) || whole != claimsWhole || (!whole && !s.mayEnd(frames, end)) {
		s.report("with all memory", frames, end)
	}

	// A profiler has only a piece of the current stack.
	thread.Memory, thread.Stack = nil, machine.Bytes{Addr: regs.SP(), Data: make([]byte, 512)}
	n, _ := s.blocks.ReadMemory(thread.Stack.Data, regs.SP())
	thread.Stack.Data = thread.Stack.Data[:n]
	frames, end = s.unwind(&thread)
	falselyComplete := end.Reason == unwind.Complete && len(frames) != len(s.callers)+1
	if !s.isPrefix(frames) || falselyComplete {
		s.report("with a copy of the stack", frames, end)
	}
}

// unwind leaves out a call that a running handler has injected, as it is yet to be seen.
func (s *stepper) unwind(thread *unwind.Thread) ([]unwind.Frame, unwind.End) {
	frames, end := s.unwinder.Append(nil, thread)
	return slices.DeleteFunc(frames, func(f unwind.Frame) bool {
		name := s.symbols.name(f.PC)
		return f.Method == unwind.Signal && (strings.HasPrefix(name, "runtime.sigpanic") || name == "runtime.asyncPreempt")
	}), end
}

func (s *stepper) isPrefix(frames []unwind.Frame) bool {
	for i, f := range frames[1:] {
		if i >= len(s.callers) || s.callers[len(s.callers)-1-i] != (caller{f.PC, f.Exact}) {
			return false
		}
	}
	return true
}

// mayEnd reports whether there is a reason for a stack to end early: the thread
// has let its goroutine go, or is in the middle of a switch or an injection.
func (s *stepper) mayEnd(frames []unwind.Frame, end unwind.End) bool {
	last := s.symbols.name(frames[len(frames)-1].Addr())
	if end.Reason == unwind.NoRule {
		return strings.HasPrefix(last, "runtime.(*sigctxt).") || (last == "runtime.doSigPreempt" && len(frames) == 1)
	}
	if s.lacksGRegister && end.Reason == unwind.OtherStack {
		return slices.Contains(deadEnds, last) || last == "runtime.systemstack" || last == "runtime.cgocallback"
	}
	if end.Reason != unwind.OtherStack || !slices.Contains(deadEnds, last) {
		return false
	}
	return len(frames) == 1 || slices.ContainsFunc(frames, func(f unwind.Frame) bool {
		return slices.Contains([]string{"runtime.goschedImpl", "runtime.execute", "runtime.recovery", "runtime.copystack", "gogo"}, s.symbols.name(f.Addr()))
	})
}

func (s *stepper) report(how string, frames []unwind.Frame, end unwind.End) {
	s.wrong++
	place := func(pc uint64, exact bool) string {
		return fmt.Sprintf("%s+%d%s", s.symbols.name(pc), pc-s.symbols.at(pc).Value, map[bool]string{true: "!"}[exact])
	}
	var got, want []string
	for _, f := range frames {
		got = append(got, place(f.PC, f.Exact))
	}
	for _, c := range slices.Backward(s.callers) {
		want = append(want, place(c.pc, c.exact))
	}
	s.t.Errorf("at %s %s: %v\n got %s\nwant %s", got[0], how, end, got[1:], want)
}
