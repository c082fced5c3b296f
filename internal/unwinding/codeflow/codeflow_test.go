package codeflow_test

import (
	"bytes"
	"debug/elf"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

const base = 0x10000

func analyzerOf(arch machine.Arch, code []byte, mode uint8) *codeflow.Analyzer {
	src := codeflow.Source{Arch: arch, Texts: []codeflow.Text{{Addr: base, Code: code}}, Generated: mode&1 != 0}
	if mode&2 != 0 {
		src.Entry = base
	}
	if mode&4 != 0 { // as if there were a symbol every 64 bytes
		src.Bounds = func(addr uint64) codeflow.Bounds {
			return codeflow.Bounds{Start: addr &^ 63, End: addr | 63 + 1, Named: true, Whole: true}
		}
	}
	return codeflow.New(src)
}

func fixtureCode(t testing.TB, arch machine.Arch) []byte {
	file, err := elf.Open(filepath.Join(testenv.Root(t), "internal", "testbins", "steps", "data", arch.String()+"-gcc"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	code, err := file.Section(".text").Data()
	if err != nil {
		t.Fatal(err)
	}
	return code
}

// checkAnyCode asks for every rule, in two orders. The answers must be the same,
// as caches rest on that, and each must say where the caller is.
func checkAnyCode(t *testing.T, arch machine.Arch, code []byte, mode uint8) {
	forward, backward := analyzerOf(arch, code, mode), analyzerOf(arch, code, mode)
	rules := make([]rule.Rule, len(code)+1)
	var glance codeflow.Lookahead
	for i := range rules {
		r := &rules[i]
		if forward.Rule(r, base+uint64(i)) && !r.Outermost && (r.CFA.Kind <= rule.Lost || r.Return.Kind <= rule.Lost) {
			t.Fatalf("%v, offset %d: rule %+v finds no caller", arch, i, *r)
		}
		entry := rule.Entry(arch)
		glance.Contradicts(arch, &entry, base+uint64(i), func(addr uint64) []byte { return code[min(addr-base, uint64(len(code))):] })
		glance.OpensFrame(arch, code[i:], base+uint64(i))
		glance.EndsInCall(arch, code[max(i-codeflow.MaxCallSize, 0):i], base+uint64(i))
	}
	for i, want := range slices.Backward(rules) {
		var got rule.Rule
		if backward.Rule(&got, base+uint64(i)); got != want {
			t.Fatalf("%v, offset %d: %+v when asked in one order, %+v in another", arch, i, want, got)
		}
	}
	for start := range forward.Starts() {
		forward.Prologue(start)
	}
}

func FuzzAnalyzer(f *testing.F) {
	for i, target := range testenv.Targets {
		for chunk := range slices.Chunk(fixtureCode(f, target.Arch), 256) {
			f.Add(uint8(i), chunk[0], chunk)
		}
	}
	f.Fuzz(func(t *testing.T, arch, mode uint8, code []byte) {
		checkAnyCode(t, testenv.Targets[arch%3].Arch, code[:min(len(code), 1024)], mode)
	})
}

func TestDamagedCode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, target := range testenv.Targets {
		intact := fixtureCode(t, target.Arch)
		for mode := range uint8(16) {
			code := slices.Clone(intact)
			for range 1 << (mode / 2) * 8 {
				code[random.IntN(len(code))] = byte(random.Uint32())
			}
			checkAnyCode(t, target.Arch, code, mode)
		}
	}
}

// Each piece here could be a function until its very end, where all but the last
// are refuted. Trying them all would take time quadratic in their number.
func TestWorkIsBounded(t *testing.T) {
	const pieces = 30_000
	code := bytes.Repeat([]byte{0xeb, 0x01, 0xc3}, pieces) // jmp 1f; ret; 1:
	code = append(code, 0x48, 0x89, 0xc3, 0x0f, 0x0b)      // mov %rax,%rbx; ud2
	var rule rule.Rule
	if analyzerOf(machine.AMD64, code, 0).Rule(&rule, base) {
		t.Errorf("got %+v for code that loses rbx, want no rule", rule)
	}
}

func TestFunctionLargerThanAUnit(t *testing.T) {
	code := slices.Concat([]byte{0x53}, bytes.Repeat([]byte{0x48, 0xff, 0xc3}, 100_000), []byte{0x5b, 0xc3}) // push, inc, pop rbx; ret
	a := analyzerOf(machine.AMD64, code, 0)
	var rule rule.Rule
	if !a.Rule(&rule, base+1000) || rule.CFA.Offset != 16 {
		t.Errorf("in the first piece: got CFA %+v, want rsp+16", rule.CFA)
	}
	if a.Rule(&rule, base+290_000) && rule.CFA.Offset != 16 {
		t.Errorf("in the second piece: got CFA %+v, want rsp+16 or no rule", rule.CFA)
	}
}

// Two of golang.org/x/arch's decoders write a package variable: run this with -race.
func TestConcurrentUse(t *testing.T) {
	vague := map[machine.Arch][]byte{
		machine.ARM64:   {0x00, 0x00, 0x66, 0x9e, 0xc0, 0x03, 0x5f, 0xd6}, // fmov x0, d0; ret
		machine.RISCV64: {0x53, 0x05, 0x05, 0xe2, 0x82, 0x80},             // fmv.x.d a0, fa0; ret
	}
	for arch, code := range vague {
		shared := analyzerOf(arch, code, 0)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for _, a := range []*codeflow.Analyzer{analyzerOf(arch, code, 0), shared} {
					var frameRule rule.Rule
					if !a.Rule(&frameRule, base) || frameRule != rule.Entry(arch) {
						t.Errorf("%v: got %+v, want the rule of a leaf", arch, frameRule)
					}
				}
			})
		}
		wg.Wait()
	}
}

func TestPrologue(t *testing.T) {
	for _, target := range testenv.Targets {
		for name, want := range map[string]bool{"calls-fp": true, "calls-bare": false} {
			use(t, testbins.Get(t, target.Arch, name).Program, func(a *codeflow.Analyzer) {
				var callers, framed int
				for start := range a.Starts() {
					if p := a.Prologue(start); p.Calls {
						if callers++; p.FramePointer {
							framed++
						}
					}
				}
				// Without the option, a function of variable size still has one.
				if callers < 3 || (framed == callers) != want || !want && framed > callers/2 {
					t.Errorf("%v %s: %d of %d functions that call keep a frame pointer", target.Arch, name, framed, callers)
				}
			})
		}
	}
}

func BenchmarkAnalyse(b *testing.B) {
	for _, target := range testenv.Targets {
		code := fixtureCode(b, target.Arch)
		b.Run(target.Arch.String(), func(b *testing.B) {
			b.SetBytes(int64(len(code)))
			var rule rule.Rule
			for b.Loop() {
				a := analyzerOf(target.Arch, code, 0)
				for i := 0; i < len(code); i += 16 {
					a.Rule(&rule, base+uint64(i))
				}
			}
		})
	}
}
