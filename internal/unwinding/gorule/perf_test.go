package gorule_test

import (
	"debug/elf"
	"debug/gosym"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/testenv"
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
			code := readGoProgram(t, program)
			// How many samples a run gives depends on the CPU's speed, and on how many perf
			// drops under load. How many are of idle threads depends on GOMAXPROCS.
			t.Setenv("GOMAXPROCS", "2")
			ends, total := map[unwind.Reason]int{}, 0
			for run := 0; total < 1000 && run < 100; run++ {
				testenv.Run(t, dir, perf, "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "10000",
					"--call-graph", "dwarf,16384", "-o", "perf.data", program, "-l", input, input, input, input)
				total += checkSamples(t, filepath.Join(dir, "perf.data"), code, ends)
			}
			t.Logf("%d samples end as %v", total, ends)
			own := total - ends[unwind.OtherStack]
			if total < 1000 || own < total/3 || ends[unwind.Complete] < own*95/100 {
				t.Error("too few stacks are complete")
			}
		})
	}
}

// checkSamples checks each stack of a recording, counts it in ends, and returns their number.
func checkSamples(t *testing.T, path string, program goProgram, ends map[unwind.Reason]int) (total int) {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	reader, err := capture.Open(path, store, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()

	unwinder := unwind.New(nil)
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
		if end.Reason == unwind.Complete {
			mayEnd = strings.Contains(roots, last+" ")
		}
		if !mayEnd {
			t.Errorf("a stack ends in %q: %v", last, end)
		}
	}
	return total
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
	p.Table, err = gosym.NewTable(nil, gosym.NewLineTable(data, p.start))
	if err != nil {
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
	// x86 cannot be decoded backwards, so the same bytes may read as several calls.
	// One that goes straight to a function is no accident, and settles it.
	indirect := false
	for _, operand := range p.callsEndingAt(returnTo) {
		offset, direct := operand.(x86asm.Rel)
		if !direct {
			indirect = true
			continue
		}
		if target := p.PCToFunc(returnTo + uint64(offset)); target != nil {
			// Assembly and wrappers may jump on to another function.
			file, _, _ := p.PCToLine(target.Entry)
			return target == p.PCToFunc(callee) || !strings.HasSuffix(file, ".go")
		}
	}
	return indirect
}

// callsEndingAt returns the operand of each call that the bytes before addr decode to.
func (p goProgram) callsEndingAt(addr uint64) (operands []x86asm.Arg) {
	const longestCall = 8 // REX, opcode, ModRM, SIB and a displacement of 32 bits
	code := p.text[:addr-p.start]
	for size := 2; size <= min(longestCall, len(code)); size++ {
		inst, err := x86asm.Decode(code[len(code)-size:], 64)
		if err == nil && inst.Op == x86asm.CALL && inst.Len == size {
			operands = append(operands, inst.Args[0])
		}
	}
	return operands
}

// Which forms of call TestSamples meets depends on the CPU: the garbage collector
// calls through a table only where it can use AVX-512.
func TestMayCallKnowsEachFormOfCall(t *testing.T) {
	for _, c := range []struct {
		name string
		code []byte
		want bool
	}{
		{"CALL AX", []byte{0xff, 0xd0}, true},
		{"CALL R11", []byte{0x41, 0xff, 0xd3}, true},
		{"CALL (BX)(CX*8)", []byte{0xff, 0x14, 0xcb}, true},
		{"CALL 256(SP)", []byte{0xff, 0x94, 0x24, 0, 1, 0, 0}, true},
		{"JMP (BX)(CX*8)", []byte{0xff, 0x24, 0xcb}, false},
		{"CALL AX; NOP", []byte{0xff, 0xd0, 0x90}, false},
		{"CALL of no function", []byte{0xe8, 0, 0, 0, 1}, false},
	} {
		p := goProgram{Table: new(gosym.Table), start: 0x1000, text: append(c.code, 0xc3)}
		if got := p.mayCall(p.start+uint64(len(c.code)), 0); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
