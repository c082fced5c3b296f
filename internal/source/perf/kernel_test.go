package perf_test

import (
	"debug/elf"
	"path/filepath"
	"regexp"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source/perf"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
)

func TestPerfKernelSymbols(t *testing.T) {
	const id, slide = "00112233445566778899aabbccddeeff00112233", 0x2e00000
	dir := t.TempDir()
	visible := capturetest.PutFile(t, filepath.Join(dir, "visible"), []byte(perfKallsyms))
	hidden := capturetest.PutFile(t, filepath.Join(dir, "hidden"), regexp.MustCompile(`(?m)^\S+`).ReplaceAll([]byte(perfKallsyms), []byte("0000000000000000")))
	defer func(path string) { *perf.HostKallsyms = path }(*perf.HostKallsyms)
	const named, kernelOnly, unnamed = "do_read ext4_read ? bpf_prog", "do_read ? ? bpf_prog", "? ? ? bpf_prog"
	for _, test := range []struct {
		name                string
		given, cached, host string // kallsyms files
		slide, extra        uint64 // how the recording's kernel differs in place and size
		local, noAddress    bool
		want, warning       string
	}{
		{name: "given", given: visible, want: named},
		{name: "given, of another boot", given: visible, slide: slide, want: kernelOnly},
		{name: "given, of another kernel", given: visible, extra: 8, want: unnamed, warning: "another kernel"},
		{name: "given, of another kernel and boot", given: visible, slide: slide, extra: 8, want: unnamed, warning: "another kernel"},
		{name: "given, hidden", given: hidden, want: unnamed, warning: "kptr_restrict"},
		{name: "given, recorded without addresses", given: visible, noAddress: true, want: "do_read ext4_read other_module bpf_prog"},
		{name: "cached", cached: visible, want: named},
		{name: "cached, of another boot", cached: visible, slide: slide, want: kernelOnly},
		{name: "cached, hidden", cached: hidden, want: unnamed, warning: "kptr_restrict"},
		{name: "this kernel", host: visible, local: true, want: named},
		{name: "this kernel, hidden", host: hidden, local: true, want: unnamed, warning: "kptr_restrict"},
		{name: "this kernel, recorded without addresses", host: visible, local: true, noAddress: true, want: unnamed, warning: "kptr_restrict"},
		{name: "this release, built anew", host: visible, local: true, extra: 8, want: unnamed, warning: "another kernel"},
		{name: "another machine", host: visible, want: unnamed, warning: "not known to be of the running kernel"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Setenv("PERF_BUILDID_DIR", t.TempDir())
			*perf.HostKallsyms = test.host
			e := &perftest.Event{Fields: perftest.FramePointer}
			rec := perftest.Recording{Events: []*perftest.Event{e}, Hostname: "elsewhere", Release: "1.0"}
			if test.local {
				if rec.Hostname, rec.Release = perf.ThisMachine(); rec.Release == "" {
					t.Skip("needs a Linux host")
				}
			}
			if test.cached != "" {
				rec.BuildIDs = [][]byte{perftest.BuildID(perftest.Kernel, "[kernel.kallsyms]", id)}
				cachePerfFile(t, id, "kallsyms", capturetest.Contents(t, test.cached))
			}
			if test.noAddress {
				rec.Add(perfKernelMmap(e, 0, 0))
			} else {
				rec.Add(perfKernelMmap(e, perfKernelText+test.slide, 0x345+test.extra),
					e.Mmap(perftest.Mmap{PID: -1, Start: 0xffffffffc0001000, Len: 0x1000, Path: "/lib/modules/1.0/ext4.ko.xz"}),
					e.Mmap(perftest.Mmap{PID: -1, Start: 0xffffffffc0002000, Len: 0x1000, Path: "[loaded_since]"}))
			}
			rec.Add(e.Ksymbol(1, 0xffffffffc0800000, 64, "bpf_prog", false), e.Sample(perftest.Sample{Time: 2, Mode: perftest.Kernel, Callchain: []uint64{
				perftest.ContextKernel, perfKernelText + test.slide + 0x210, 0xffffffffc0001010, 0xffffffffc0002010, 0xffffffffc0800010}}))
			readPerf(t, rec.File(), capture.Options{Kallsyms: test.given}).check(t, test.warning, test.want)
		})
	}
}

// A fixture stands in for a vmlinux, which KASLR has moved.
func TestPerfVmlinux(t *testing.T) {
	t.Setenv("PERF_BUILDID_DIR", t.TempDir())
	p := x86PerfProgram(t)
	file, err := elf.Open(p.Program)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	text := file.Section(".text")
	e := &perftest.Event{Fields: perftest.FramePointer}
	chain := []uint64{perftest.ContextKernel}
	for _, pc := range p.PCs()[:2] {
		chain = append(chain, pc-p.Bias-text.Addr+perfKernelText)
	}
	want := p.names[0] + " " + p.names[1]
	recording := func(id string, size uint64) []byte {
		return (&perftest.Recording{Events: []*perftest.Event{e}, Hostname: "elsewhere", Release: "1.0", BuildIDs: [][]byte{perftest.BuildID(perftest.Kernel, "[kernel.kallsyms]", id)},
			Records: [][]byte{perfKernelMmap(e, perfKernelText, size), e.Sample(perftest.Sample{Time: 1, Mode: perftest.Kernel, Callchain: chain})}}).File()
	}
	root := t.TempDir()
	capturetest.PutFile(t, root+"/usr/lib/debug/boot/vmlinux-1.0", capturetest.Contents(t, p.Program))
	readPerf(t, recording(p.BuildID, text.Size), capture.Options{Kallsyms: p.Program}).check(t, "", want)
	readPerf(t, recording(p.BuildID, text.Size), capture.Options{Root: root}).check(t, "", want)
	readPerf(t, recording("", text.Size), capture.Options{Kallsyms: p.Program}).check(t, "", want)
	readPerf(t, recording("", text.Size+8), capture.Options{Kallsyms: p.Program}).check(t, "another kernel", "? ?")
	readPerf(t, recording("abcdef", text.Size), capture.Options{Kallsyms: p.Program}).check(t, "abcdef is needed", "? ?")
	readPerf(t, recording("abcdef", text.Size), capture.Options{Root: root}).check(t, "kernel frames have no names", "? ?")
}
