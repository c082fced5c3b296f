package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A cost is what one command took, with its children.
type cost struct {
	cpu       time.Duration
	kilobytes int
}

// cheapest runs a command several times, and returns the run of least CPU time.
func (b bench) cheapest(runs int, argv ...string) (best cost, err error) {
	// "perf script" does not wait for its addr2line children, so getrusage would
	// leave out most of its time. The task clock counts all descendants.
	clockFile, peakFile := filepath.Join(b.dir, "clock"), filepath.Join(b.dir, "peak")
	for range runs {
		meters := []string{"stat", "-x", " ", "-e", "task-clock", "-o", clockFile, "time", "-f", "%M", "-o", peakFile}
		cmd := exec.Command("perf", append(meters, argv...)...)
		cmd.Env = append(cmd.Environ(), "LC_ALL=C")
		if err := cmd.Run(); err != nil {
			return cost{}, fmt.Errorf("%s: %w", strings.Join(argv, " "), err)
		}
		milliseconds, errClock := lastNumber(clockFile)
		kilobytes, errPeak := lastNumber(peakFile)
		if err := errors.Join(errClock, errPeak); err != nil {
			return cost{}, err
		}
		if c := (cost{time.Duration(milliseconds * 1e6), int(kilobytes)}); best.cpu == 0 || c.cpu < best.cpu {
			best = c
		}
	}
	return best, nil
}

// lastNumber returns the number that starts the last line of a file.
func lastNumber(path string) (n float64, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	text := strings.TrimSpace(string(data))
	if _, err := fmt.Sscan(text[strings.LastIndexByte(text, '\n')+1:], &n); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return n, nil
}

// buildUnspool returns the command's path.
func (b bench) buildUnspool() (string, error) {
	unspool := filepath.Join(b.dir, "unspool")
	if out, err := exec.Command("go", "build", "-o", unspool, "./cmd/unspool").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building unspool: %w\n%s", err, out)
	}
	return unspool, nil
}

func (b bench) countSamples(path string) (int, error) {
	list, err := b.run(b.perf("script", "-i", path, "-G", "-F", "tid")...)
	return strings.Count(list, "\n"), err
}

func (b bench) reportSpeed() error {
	unspool, err := b.buildUnspool()
	if err != nil {
		return err
	}
	python := []string{"/usr/bin/python3.11d", "mixed.py"}
	options := []string{"-F", "1000", "--call-graph", "dwarf"}
	short, err := b.record(workload{name: "short", start: python}, 5, options...)
	if err != nil {
		return err
	}
	long, err := b.record(workload{name: "long", start: python}, 50, options...)
	if err != nil {
		return err
	}
	samples := map[string]int{}
	for _, path := range []string{short, long} {
		samples[path], err = b.countSamples(path)
		if err != nil {
			return err
		}
	}

	const perfNames, perfLines, ourNames, ourLines, ourNamesLong, ourLinesLong = 0, 1, 2, 3, 4, 5
	rows := []struct {
		name, path string
		runs       int
		argv       []string
		cost
	}{
		perfNames:    {name: "perf script --no-inline", path: short, runs: 3, argv: b.perf("script", "--no-inline", "-i")},
		perfLines:    {name: "perf script --inline", path: short, runs: 1, argv: b.perf("script", "--inline", "-i")},
		ourNames:     {name: "unspool stack --no-lines", path: short, runs: 5, argv: []string{unspool, "stack", "--no-lines"}},
		ourLines:     {name: "unspool stack", path: short, runs: 5, argv: []string{unspool, "stack"}},
		ourNamesLong: {name: "unspool stack --no-lines", path: long, runs: 3, argv: []string{unspool, "stack", "--no-lines"}},
		ourLinesLong: {name: "unspool stack", path: long, runs: 3, argv: []string{unspool, "stack"}},
	}
	fmt.Println("\n| Command | Samples | CPU time | Peak memory |\n|---|---|---|---|")
	for i := range rows {
		r := &rows[i]
		r.cost, err = b.cheapest(r.runs, slices.Concat(r.argv, []string{r.path})...)
		if err != nil {
			return err
		}
		fmt.Printf("| `%s` | %d | %.3f s | %d MB |\n", r.name, samples[r.path], r.cpu.Seconds(), r.kilobytes/1000)
	}
	ratio := func(i, j int) float64 { return rows[i].cpu.Seconds() / rows[j].cpu.Seconds() }
	fmt.Printf("\nNames only: %.1fx perf script --no-inline. With lines: %.1fx that, and %.0fx perf script --inline.\n",
		ratio(perfNames, ourNames), ratio(perfNames, ourLines), ratio(perfLines, ourLines))
	printGrowth := func(short, long int) {
		memory := float64(rows[long].kilobytes) / float64(rows[short].kilobytes)
		fmt.Printf("%s, ten times as long: %.1fx the time, %.2fx the memory.\n", rows[short].name, ratio(long, short), memory)
	}
	printGrowth(ourNames, ourNamesLong)
	printGrowth(ourLines, ourLinesLong)
	return b.checkOrder(unspool, short)
}

// checkOrder compares the output on one core with that on several.
func (b bench) checkOrder(unspool, path string) error {
	one, errOne := b.run("env", "GOMAXPROCS=1", unspool, "stack", path)
	many, errMany := b.run("env", "GOMAXPROCS=8", unspool, "stack", path)
	fmt.Println("The same output with GOMAXPROCS 1 and 8:", one == many)
	return errors.Join(errOne, errMany)
}
