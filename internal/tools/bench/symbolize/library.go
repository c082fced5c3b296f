//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"

	"example.com/unspool/internal/tools/bench/driver"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

const (
	gimliDriver   = "gimli-driver"
	laterPasses   = 3
	libraryTarget = 1.5
)

// compareLibraries runs each library in processes of its own, so that its first
// pass finds nothing decoded.
func compareLibraries(files []string, rounds int) {
	self, err := os.Executable()
	check(err)
	drivers := [][]string{{self, "-only"}}
	if _, err := exec.LookPath(gimliDriver); err == nil {
		drivers = append(drivers, []string{gimliDriver})
	} else {
		fmt.Printf("gimli is skipped: %s is not on PATH\n", gimliDriver)
	}
	for _, file := range files {
		input := asLines(sample(file, timedAddresses))
		best := make([]driver.Result, len(drivers))
		for range rounds {
			for i, argv := range drivers {
				best[i] = driver.Parse(run(input, append(argv, file)...)).BestOf(best[i])
			}
		}
		fmt.Printf("\n%s\n%-16s %10s %10s %8s  %s\n", file, "ns a lookup", "first pass", "later", "frames", "sum of lines")
		for _, r := range best {
			fmt.Printf("%-16s %10.0f %10.0f %8s  %s\n", r.Title(), r.Time("first"), r.Time("later"), r.Text("frames"), r.Text("checksum"))
		}
		if len(best) > 1 {
			us, them := best[0], best[1]
			fmt.Printf("%-16s %9.2fx %9.2fx  target %vx\n", "against gimli", them.Time("first")/us.Time("first"), them.Time("later")/us.Time("later"), libraryTarget)
		}
	}
}

// driveLibrary is unspool's driver. Like gimli, it neither demangles nor keeps answers.
func driveLibrary(file, profile string) {
	input, err := io.ReadAll(os.Stdin)
	check(err)
	var addrs []uint64
	for line := range strings.FieldsSeq(string(input)) {
		addr, err := strconv.ParseUint(line, 0, 64)
		check(err)
		addrs = append(addrs, addr)
	}
	runtime.GC()
	if profile != "" {
		f, err := os.Create(profile)
		check(err)
		check(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}

	s := symbol.New(&symbol.Options{Names: symbol.Mangled, CacheBytes: symbol.NoCache})
	m := module.NewStore(&module.Options{MaxBytes: module.NoLimit}).Module(module.Ref{Path: file})
	var locations []symbol.Location
	var frames, lines int
	pass := func() {
		frames, lines = 0, 0
		for _, addr := range addrs {
			locations, _ = s.AppendELF(locations[:0], m, addr) // an error shows in the checksum
			frames += len(locations)
			for i := range locations {
				lines += locations[i].Line
			}
		}
	}
	first, later := driver.ProcessTime(pass), math.Inf(1)
	for range laterPasses {
		later = min(later, driver.ProcessTime(pass))
	}
	count := float64(len(addrs))
	fmt.Printf("unspool frames=%d first_ns_per_lookup=%.1f later_ns_per_lookup=%.1f checksum=%d\n", frames, first/count, later/count, lines)
}
