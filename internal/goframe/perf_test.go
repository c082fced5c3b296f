package goframe_test

import (
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testenv"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// TestSamples records a stripped gofmt at work. Nothing says what its stacks are,
// but each return address must follow a call, and a direct call must be to the
// function of the frame before.
func TestSamples(t *testing.T) {
	perf := testenv.Perf(t)
	input := filepath.Join(strings.TrimSpace(testenv.Run(t, "", testenv.Tool(t, "go"), "env", "GOROOT")), "src", "go", "printer")
	for _, toolchain := range testenv.GoToolchains() {
		t.Run(toolchain.Name, func(t *testing.T) {
			dir := t.TempDir()
			program := toolchain.Build(t, testenv.Targets[0], false, dir, "-ldflags=-s -w", "cmd/gofmt")
			testenv.Run(t, dir, perf, "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "10000",
				"--call-graph", "dwarf,16384", "-o", "perf.data", program, "-l", input, input, input, input)
			checkSamples(t, filepath.Join(dir, "perf.data"), readGoProgram(t, program))
		})
	}
}

func checkSamples(t *testing.T, path string, program goProgram) {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	reader, err := capture.Open(path, store, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()

	unwinder, ends, total := unwind.New(nil), map[unwind.Reason]int{}, 0
	for sample, err := range reader.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		frames, end := unwinder.Append(nil, &sample.Thread)
		ends[end.Reason]++
		total++
		for i := 1; i < len(frames); i++ {
			if !frames[i].Exact && !program.mayCall(frames[i].PC, frames[i-1].Addr()) {
				t.Fatalf("%s+%#x does not call %s", program.name(frames[i].Addr()), frames[i].PC, program.name(frames[i-1].Addr()))
			}
		}
		last := program.name(frames[len(frames)-1].Addr())
		mayEnd := end.Reason == unwind.OtherStack || end.Reason == unwind.Truncated || last == "runtime.doSigPreempt"
		if end.Reason == unwind.Complete && !strings.Contains(roots, last+" ") ||
			end.Reason != unwind.Complete && !mayEnd {
			t.Errorf("a stack ends in %q: %v", last, end)
		}
	}
	t.Logf("%d samples end as %v", total, ends)
	if own := total - ends[unwind.OtherStack]; total < 200 || own < total/3 || ends[unwind.Complete] < own*95/100 {
		t.Error("too few stacks are complete")
	}
}

const roots = "runtime.goexit runtime.mstart runtime.rt0_go runtime.clone _rt0_amd64_linux _rt0_amd64 "

// A goProgram is an x86-64 executable as the standard library reads it.
type goProgram struct {
	*gosym.Table
	start uint64
	text  []byte
}

func readGoProgram(t *testing.T, path string) goProgram {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	p := goProgram{start: f.Section(".text").Addr}
	p.text, _ = f.Section(".text").Data()
	data, _ := f.Section(".gopclntab").Data()
	if p.Table, err = gosym.NewTable(nil, gosym.NewLineTable(data, p.start)); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p goProgram) name(addr uint64) string {
	if fn := p.PCToFunc(addr); fn != nil {
		return fn.Name
	}
	return ""
}

// mayCall reports whether the code before returnTo can have led to callee.
func (p goProgram) mayCall(returnTo, callee uint64) bool {
	if returnTo-p.start >= uint64(len(p.text)) || p.name(returnTo-1) == "runtime.goexit" {
		return true // the vDSO, or the return address that a goroutine is born with
	}
	code := p.text[:returnTo-p.start]
	if code[len(code)-2] == 0xff && code[len(code)-1]&0xf8 == 0xd0 { // call *%reg
		return true
	}
	target := p.PCToFunc(returnTo + uint64(int32(binary.LittleEndian.Uint32(code[len(code)-4:]))))
	if code[len(code)-5] != 0xe8 || target == nil {
		return false
	}
	// Assembly and wrappers may jump on to another function.
	file, _, _ := p.PCToLine(target.Entry)
	return target == p.PCToFunc(callee) || !strings.HasSuffix(file, ".go")
}
