package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// samplerSeconds is how long each profiler is attached.
const samplerSeconds = 10

// reportSampler measures "unspool record" against perf. Each attaches to one CPython
// that runs throughout, so that the target's own time is in neither's cost.
func (b bench) reportSampler(soak time.Duration) error {
	unspool, err := b.buildUnspool()
	if err != nil {
		return err
	}
	target := exec.Command("/usr/bin/python3.11d", "mixed.py", "100000")
	target.Dir = b.dir
	if err := target.Start(); err != nil {
		return err
	}
	defer func() { _, _ = target.Process.Kill(), target.Wait() }()
	pid := strconv.Itoa(target.Process.Pid)
	record := []string{unspool, "record", "--pid", pid, "-o", filepath.Join(b.dir, "cpu.pprof")}

	if err := b.compareWithPerf(record, pid); err != nil {
		return err
	}
	if err := reportSteadyCost(record, target.Process.Pid); err != nil {
		return err
	}
	// Only a table needs no memory for each distinct stack, so both kinds are watched.
	table := []string{unspool, "record", "--pid", pid, "-o", filepath.Join(b.dir, "top.txt")}
	tableErr := make(chan error)
	go func() { tableErr <- reportMemory(table, "top", soak) }()
	return errors.Join(reportMemory(record, "pprof", soak), <-tableErr)
}

func (b bench) compareWithPerf(record []string, pid string) error {
	seconds, data := strconv.Itoa(samplerSeconds), filepath.Join(b.dir, "attached.data")
	recording, errRecord := b.cheapest(1, b.perf("record", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf", "-p", pid, "-o", data, "--", "sleep", seconds)...)
	script, errScript := b.cheapest(1, b.perf("script", "--no-inline", "-i", data)...)
	ours, errOurs := b.cheapest(1, append(record, "-F", "999", "--duration", seconds)...)
	summary, errSummary := exec.Command(record[0], append(record[1:], "-F", "999", "--duration", "3")...).CombinedOutput()
	if err := errors.Join(errRecord, errScript, errOurs, errSummary); err != nil {
		return err
	}
	theirs := recording.cpu + script.cpu
	fmt.Printf("\n%d s at 999 Hz: perf record and perf script --no-inline %.2f s, unspool record %.2f s, which is %.2f of it (target: 0.33).\n%s",
		samplerSeconds, theirs.Seconds(), ours.cpu.Seconds(), ours.cpu.Seconds()/theirs.Seconds(), summary)
	return nil
}

// whileRecording calls measure with the ID of a recorder that has had time to start up.
func whileRecording(record []string, frequency string, measure func(recorder int) error) error {
	cmd := exec.Command(record[0], append(record[1:], "-F", frequency)...)
	if err := cmd.Start(); err != nil {
		return err
	}
	time.Sleep(3 * time.Second)
	return errors.Join(measure(cmd.Process.Pid), cmd.Process.Signal(os.Interrupt), cmd.Wait())
}

func reportSteadyCost(record []string, target int) error {
	return whileRecording(record, "99", func(recorder int) error {
		ours, theirs := -cpuTime(recorder), -cpuTime(target)
		time.Sleep(samplerSeconds * time.Second)
		ours += cpuTime(recorder)
		theirs += cpuTime(target)
		fmt.Printf("At 99 Hz, after start-up: %.2f%% of the target's CPU time (target: 1%%).\n", 100*ours.Seconds()/theirs.Seconds())
		return nil
	})
}

// cpuTime adds up the time that the threads of a process have run, from their schedstat.
func cpuTime(pid int) (total time.Duration) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range paths {
		nanoseconds, _ := lastNumber(path) // A thread may have exited.
		total += time.Duration(nanoseconds)
	}
	return total
}

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

func reportMemory(record []string, format string, soak time.Duration) error {
	const readings = 5
	return whileRecording(record, "999", func(recorder int) error {
		var megabytes []string
		for range readings {
			time.Sleep(soak / readings)
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", recorder))
			resident := residentLine.FindSubmatch(status)
			if resident == nil {
				return errors.Join(errors.New("the recorder has exited"), err)
			}
			kilobytes, _ := strconv.Atoi(string(resident[1]))
			megabytes = append(megabytes, strconv.Itoa(kilobytes/1000))
		}
		fmt.Printf("Resident at 999 Hz for %s, every %v: %s MB.\n", format, soak/readings, strings.Join(megabytes, ", "))
		return nil
	})
}
