// Package record finds the true call stack at every instruction of a program.
//
// It single-steps the program, under ptrace or qemu-user's gdb stub, and follows
// its calls and returns on a shadow stack. It reads no unwind table and no
// symbol, and has its own few lines of instruction decoding, so that it shares no
// mistake with what it measures.
//
// No stack is the true one while longjmp or an exception switches stacks, so
// those instructions are left out. Threads, fork, exec, alternate signal stacks
// and generated code are not supported. The host is x86-64 Linux.
package record

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
)

// maxSteps bounds a recording. The workloads take a tenth of it.
const maxSteps = 3_000_000

// Run records a program from its entry point until it is about to exit. It runs
// in its own directory, with no arguments and no environment. qemu finds its
// libraries under sysroot.
func Run(program, sysroot string) (*Recording, error) {
	a, err := archOf(program)
	if err != nil {
		return nil, err
	}
	var t tracee
	if a.emulator != "" {
		t, err = startQEMU(a, sysroot, program)
	} else {
		t, err = startPtrace(program)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	defer t.kill()
	r, err := record(t, a)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return r, nil
}

func archOf(program string) (*arch, error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	defer func() { _ = file.Close() }() // only read
	for _, a := range arches {
		if a.machine == file.Machine && file.Class == elf.ELFCLASS64 {
			return a, nil
		}
	}
	return nil, fmt.Errorf("%s: unsupported machine %v (%v)", program, file.Machine, file.Class)
}

func record(t tracee, a *arch) (*Recording, error) {
	stackTop, err := runToEntry(t, a)
	if err != nil {
		return nil, err
	}
	s, err := newStepper(t, a)
	if err != nil {
		return nil, err
	}
	c := sampler{stackTop: stackTop, seen: map[Word]bool{}}
	for s.steps < maxSteps {
		pc := s.pc()
		err := c.observe(s)
		if err == nil {
			err = s.advance()
		}
		if errors.Is(err, errExiting) {
			r := &Recording{Version: 1, Arch: a.name, Samples: c.samples}
			return r, r.describeProcess(t)
		}
		if err != nil {
			return nil, fmt.Errorf("step %d, pc %v: %w", s.steps, pc, err)
		}
	}
	return nil, fmt.Errorf("still running after %d instructions", maxSteps)
}

// describeProcess adds the mappings that the samples pass through, and the code
// of those that have no file, such as qemu's signal trampoline.
func (r *Recording) describeProcess(t tracee) error {
	mappings, err := t.mappings()
	if err != nil {
		return err
	}
	all := Recording{Mappings: mappings}
	for _, s := range r.Samples {
		for _, pc := range s.Truth {
			if _, ok := r.MappingAt(pc); ok {
				continue
			}
			m, ok := all.MappingAt(pc)
			if !ok {
				m = Mapping{Start: pageStart(pc), End: pageEnd(pc + 1), Perms: "r-xp"}
			}
			r.Mappings = append(r.Mappings, m)
		}
	}
	slices.SortFunc(r.Mappings, func(a, b Mapping) int { return cmp.Compare(a.Start, b.Start) })
	for _, m := range r.Mappings {
		if m.Path == "" || m.Path == VDSO {
			data, err := t.read(m.Start, int(m.End-m.Start))
			if err != nil {
				return err
			}
			r.Memory = append(r.Memory, Region{m.Start, data})
		}
	}
	return nil
}
