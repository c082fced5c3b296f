package snapshot

import (
	"slices"

	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A mapping's Stepper goes by a JIT compiler's tables, or is the user's own code,
// and will not be there when the snapshot is read. So each sample carries the
// answers that Steppers gave for its frames.

// stepsToSave returns those answers. frames are those of t.
func (w *Writer) stepsToSave(t *unwind.Thread, frames []unwind.Frame) (steps []snapfile.Step) {
	hasStepper := func(f unwind.Frame) bool {
		m, _ := t.Space.Find(f.Addr())
		return m.Stepper != nil && f.Method != unwind.Recorded
	}
	byStepper := func(f unwind.Frame) bool { return f.Method == unwind.Custom }
	if len(frames) == 0 || (!slices.ContainsFunc(frames, byStepper) && !hasStepper(frames[len(frames)-1])) {
		return nil
	}
	var callee unwind.Frame
	cursor := w.follower.Walk(t)
	for cursor.Next() {
		f := cursor.Frame()
		if byStepper(f) {
			steps = append(steps, snapfile.Step{Addr: callee.Addr(), SP: callee.SP, Caller: cursor.Regs(), Interrupted: f.Exact})
		}
		callee = f
	}
	if cursor.End().Reason == unwind.Complete && hasStepper(callee) {
		steps = append(steps, snapfile.Step{Addr: callee.Addr(), SP: callee.SP})
	}
	return steps[:min(len(steps), snapfile.MaxSteps)]
}

// savedSteps is the module.Stepper for the answers that one sample carries.
type savedSteps map[frameKey]snapfile.Step

type frameKey struct{ addr, sp uint64 }

func (s savedSteps) Step(regs *machine.Regs, _ machine.Memory, addr uint64) (machine.Outcome, error) {
	step, ok := s[frameKey{addr, regs.SP()}]
	switch {
	case !ok:
		return machine.Declined, nil
	case step.Caller.Arch() == 0:
		return machine.Outermost, nil
	}
	*regs = step.Caller
	if step.Interrupted {
		return machine.Interrupted, nil
	}
	return machine.Called, nil
}

// withSteps returns space with a Stepper on each mapping that a step starts from.
func withSteps(space *module.Space, steps []snapfile.Step) *module.Space {
	if len(steps) == 0 {
		return space
	}
	saved := savedSteps{}
	for _, step := range steps {
		saved[frameKey{step.Addr, step.SP}] = step
		if m, ok := space.Find(step.Addr); ok && m.Stepper == nil {
			m.Stepper = saved
			space = space.Map(m)
		}
	}
	return space
}
