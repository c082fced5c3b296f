package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// reportCores times "unspool stack" by the wall clock, bound to one core and to two.
func (b bench) reportCores() error {
	const rounds, target = 5, 1.5
	unspool, err := b.buildUnspool()
	if err != nil {
		return err
	}
	path := filepath.Join(b.dir, "cores.data")
	if _, err := os.Stat(path); err != nil {
		python := workload{name: "cores", start: []string{"/usr/bin/python3.11d", "mixed.py"}}
		if _, err := b.record(python, 10, "-F", "3000", "--call-graph", "dwarf"); err != nil {
			return err
		}
	}
	samples, err := b.countSamples(path)
	if err != nil {
		return err
	}
	one, two := time.Hour, time.Hour
	for range rounds {
		for cores, best := range map[string]*time.Duration{"0": &one, "0,1": &two} {
			began := time.Now()
			if err := exec.Command("taskset", "--cpu-list", cores, unspool, "stack", path).Run(); err != nil {
				return fmt.Errorf("unspool stack on cores %s: %w", cores, err)
			}
			*best = min(*best, time.Since(began))
		}
	}
	fmt.Printf("\nunspool stack on %d samples, by the wall clock: %.3f s on one core and %.3f s on two, %.2fx (target %vx).\n",
		samples, one.Seconds(), two.Seconds(), one.Seconds()/two.Seconds(), target)
	return nil
}
