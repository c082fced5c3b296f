package perf_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
)

func TestOffCPU(t *testing.T) {
	const processes, totalsTime, waited = 1000, 1<<64 - 1<<32, 250_000_000
	p := x86PerfProgram(t)
	chain := append([]uint64{perftest.ContextUser}, p.PCs()[:2]...)
	stack := strings.Join(p.names[:2], " ")
	for name, fields := range map[string]uint64{"in fields": perftest.FramePointer, "in raw data": perftest.Flat | perftest.Raw} {
		t.Run(name, func(t *testing.T) {
			e := &perftest.Event{Name: "offcpu-time", Config: 10, Fields: fields}
			wait := func(time uint64, pid int) []byte {
				if fields&perftest.Raw == 0 {
					return e.Sample(perftest.Sample{Time: time, PID: pid, TID: pid, IP: chain[1], Period: waited, Callchain: chain})
				}
				const cgroup = 0
				raw := slices.Concat([]uint64{uint64(pid)<<32 | uint64(pid), waited, uint64(len(chain))}, chain, []uint64{cgroup})
				return e.Sample(perftest.Sample{Time: time, Mode: perftest.Kernel, IP: perfKernelText, Raw: raw})
			}
			rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: p.uname}
			for pid := 2; pid < processes; pid++ {
				mmap := p.mmap
				mmap.PID, mmap.Time = pid, uint64(10*pid+1)
				rec.Add(e.Exec(mmap.Time-1, pid, "calls"), e.Mmap(mmap), e.Exit(mmap.Time+5, pid, pid))
			}
			reborn := p.mmap
			reborn.PID, reborn.Time = 3, 10*processes+1
			rec.Add(e.Fork(reborn.Time-1, 3, 3, 1), e.Mmap(reborn))
			rec.Add(wait(22, 2), wait(totalsTime, 2), wait(totalsTime+1, 3))

			run := readPerf(t, rec.File(), capture.Options{})
			run.check(t, "several processes had the ID 3", stack, stack, "? ?")
			single, total := run.samples[0], run.samples[1]
			if single.Time != 22 || total.Time != 0 || total.Weight != waited || total.TID != 2 || total.Name != "calls" {
				t.Errorf("got %+v and %+v", single, total)
			}
		})
	}
}

func TestKcoreDirectoryNamesTheKernel(t *testing.T) {
	e := &perftest.Event{Fields: perftest.FramePointer}
	rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: "x86_64", Hostname: "elsewhere", Release: "1.0"}
	rec.Add(perfKernelMmap(e, perfKernelText, 0x345),
		e.Sample(perftest.Sample{Time: 2, Mode: perftest.Kernel, Callchain: []uint64{perftest.ContextKernel, perfKernelText + 0x210}}))
	dir := t.TempDir()
	capturetest.PutFile(t, filepath.Join(dir, "data"), rec.File())
	capturetest.PutFile(t, filepath.Join(dir, "kcore_dir", "kallsyms"), []byte(perfKallsyms))
	readPerfFile(t, dir, capture.Options{}).check(t, "", "do_read")
}
