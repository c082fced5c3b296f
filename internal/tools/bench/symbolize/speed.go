//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	timedAddresses = 100_000
	cpuLimit       = 60 * time.Second // of one run
	worthRepeating = 10 * time.Second
)

// commands print function, inline chain, file and line, demangled, for each line
// of standard input. The file's name goes last.
var commands = map[string][]string{
	"gimli": {"gimli-addr2line", "-fiC", "-e"},
	"llvm":  {"llvm-symbolizer-19", "--inlines", "--demangle", "--obj"},
	"gnu":   {"addr2line", "-fiC", "-e"},
}

// A contender is one symbolizer's best run on one input.
type contender struct {
	name    string
	argv    []string
	cpu     time.Duration // the least of any run
	wall    time.Duration // likewise
	spent   time.Duration // on all runs
	peakKiB int
	failed  bool
}

func compareSpeed(dir string, files, peers []string, rounds int, manyOnly bool) {
	unspool := buildUnspool(dir)
	field := []contender{{name: "unspool", argv: []string{unspool, "addr2line", "-fiC", "-e"}}}
	for _, name := range peers {
		argv := commands[name]
		if argv == nil {
			fmt.Printf("%s is skipped: it is not a known peer\n", name)
		} else if _, err := exec.LookPath(argv[0]); err != nil {
			fmt.Printf("%s is skipped: %s is not on PATH\n", name, argv[0])
		} else {
			field = append(field, contender{name: name, argv: argv})
		}
	}
	for _, file := range files {
		addrs := sample(file, timedAddresses)
		fmt.Printf("\n%s\n%-9s %-8s %10s %10s %9s %9s %9s\n", file, "addresses", "tool", "CPU ms", "wall ms", "peak MiB", "CPU/ours", "wall/ours")
		if !manyOnly {
			// Where in a compressed file the first address lies decides how much of it
			// is inflated: take the median address, and the last.
			sorted := slices.Sorted(slices.Values(addrs))
			race(dir, file, "1, median", sorted[len(sorted)/2:][:1], slices.Clone(field), rounds)
			race(dir, file, "1, last", sorted[len(sorted)-1:], slices.Clone(field), rounds)
		}
		race(dir, file, strconv.Itoa(len(addrs)), addrs, slices.Clone(field), rounds)
	}
	fmt.Println("\nTarget: 2.7x gimli by the wall clock, for the long list in librbd on two cores.")
}

func buildUnspool(dir string) string {
	unspool := filepath.Join(dir, "unspool")
	run("", "go", "build", "-o", unspool, "example.com/unspool/cmd/unspool")
	// The user's saved indexes must not answer in place of DWARF.
	check(os.Setenv("XDG_CACHE_HOME", dir))
	return unspool
}

// race takes the contenders in turn, so that any change in the machine's load
// falls on all of them.
func race(dir, file, label string, addrs []uint64, field []contender, rounds int) {
	input := filepath.Join(dir, "addresses")
	check(os.WriteFile(input, []byte(asLines(addrs)), 0o600))
	for range rounds {
		for i := range field {
			if c := &field[i]; c.spent < worthRepeating {
				c.runOnce(dir, input, file)
			}
		}
	}
	for _, c := range field {
		note := ""
		if c.failed {
			note = "  failed, or was stopped at the limit"
		}
		fmt.Printf("%-9s %-8s %10.1f %10.1f %9d %9.2f %9.2f%s\n", label, c.name, milliseconds(c.cpu), milliseconds(c.wall),
			c.peakKiB>>10, float64(c.cpu)/float64(field[0].cpu), float64(c.wall)/float64(field[0].wall), note)
	}
}

func (c *contender) runOnce(dir, input string, last ...string) {
	in, err := os.Open(input)
	check(err)
	// GNU time reports the peak: that of our own child would include this process.
	peakFile := filepath.Join(dir, "peak")
	wrapper := []string{fmt.Sprint("--cpu=", cpuLimit.Seconds()), "time", "-q", "-f", "%M", "-o", peakFile}
	cmd := exec.Command("prlimit", slices.Concat(wrapper, c.argv, last)...)
	cmd.Stdin = in
	began := time.Now()
	check(cmd.Start())
	if err := cmd.Wait(); err != nil {
		c.failed = true
	}
	if wall := time.Since(began); c.wall == 0 || wall < c.wall {
		c.wall = wall
	}
	check(in.Close())
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	c.spent += cpu
	if c.cpu == 0 || cpu < c.cpu {
		peak, err := os.ReadFile(peakFile)
		check(err)
		c.cpu = cpu
		c.peakKiB, _ = strconv.Atoi(strings.TrimSpace(string(peak)))
	}
}
