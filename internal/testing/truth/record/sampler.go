package record

import (
	"fmt"
	"slices"
)

// maxStackSize bounds a sample. A stack pointer further than this from the top
// is taken to be on some other stack.
const maxStackSize = 1 << 20

// A sampler takes a sample the first time the program is seen at each pc.
type sampler struct {
	stackTop Word
	seen     map[Word]bool
	samples  []Sample
	takenAt  []int // the step of each sample
}

func (c *sampler) observe(s *stepper) error {
	sp := s.sp()
	if sp > c.stackTop || c.stackTop-sp > maxStackSize {
		return fmt.Errorf("stack pointer %v is not within %d bytes of the main stack's top", sp, maxStackSize)
	}
	if s.switchBegan != 0 {
		c.withdrawSince(s.switchBegan)
	}
	if c.seen[s.pc()] {
		return nil
	}
	c.seen[s.pc()] = true

	low := sp - s.arch.redZone
	stack, err := s.tracee.read(low, int(c.stackTop-low))
	if err != nil {
		return err
	}
	regs := map[string]Word{}
	for i, name := range s.arch.registerNames {
		if name != "" {
			regs[name] = s.regs[i]
		}
	}
	c.takenAt = append(c.takenAt, s.steps)
	c.samples = append(c.samples, Sample{
		TID:    len(c.samples) + 1,
		Regs:   regs,
		Memory: []Region{{low, stack}},
		Truth:  s.shadow.trace(s.pc()),
	})
	return nil
}

// withdrawSince forgets the samples taken at or after a step.
func (c *sampler) withdrawSince(step int) {
	first, _ := slices.BinarySearch(c.takenAt, step)
	for _, withdrawn := range c.samples[first:] {
		delete(c.seen, withdrawn.Truth[0])
	}
	c.samples = c.samples[:first]
	c.takenAt = c.takenAt[:first]
}
