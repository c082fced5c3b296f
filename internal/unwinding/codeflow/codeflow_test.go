package codeflow_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/insn"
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

// checkAnyCode checks what must hold of any bytes at all.
func checkAnyCode(t *testing.T, arch machine.Arch, code []byte, mode uint8) {
	forward, backward := analyzerOf(arch, code, mode), analyzerOf(arch, code, mode)
	rules := make([]rule.Rule, len(code)+1)
	for i := range rules {
		r, addr := &rules[i], base+uint64(i)
		if !forward.Rule(r, addr) {
			continue
		}
		if !r.Outermost && (r.CFA.Kind <= rule.Lost || r.Return.Kind <= rule.Lost) {
			t.Fatalf("%v, offset %d: rule %+v finds no caller", arch, i, *r)
		}
		if forward.Compare(r, addr) == codeflow.Disagrees {
			t.Fatalf("%v, offset %d: rule %+v disagrees with itself", arch, i, *r)
		}
	}
	// Caches rest on the answers being the same in any order.
	for i, want := range slices.Backward(rules) {
		var got rule.Rule
		backward.Rule(&got, base+uint64(i))
		if got != want {
			t.Fatalf("%v, offset %d: %+v when asked in one order, %+v in another", arch, i, want, got)
		}
	}
	starts := slices.Collect(forward.Starts())
	if !slices.IsSorted(starts) || !slices.Equal(starts, slices.Collect(backward.Starts())) {
		t.Fatalf("%v: the starts %x are out of order, or vary", arch, starts)
	}
	for _, start := range starts {
		if !forward.Holds(start) || forward.Prologue(start) != backward.Prologue(start) {
			t.Fatalf("%v: the function at %#x lies outside the code, or its prologue varies", arch, start)
		}
	}
	checkLookahead(t, arch, code)
}

// checkLookahead checks that a Lookahead carries nothing from one question to the
// next, and that it finds a call just where the decoder does.
func checkLookahead(t *testing.T, arch machine.Arch, code []byte) {
	codeAt := func(addr uint64) []byte { return code[min(addr-base, uint64(len(code))):] }
	entry := rule.Entry(arch)
	end := base + uint64(len(code))
	coverage := codeflow.Coverage{FuncStart: base, FuncEnd: end, RowStart: base, RowEnd: end}
	var used codeflow.Lookahead
	for i := range code {
		addr := base + uint64(i)
		var fresh codeflow.Lookahead
		if used.Doubts(arch, &entry, &coverage, addr, codeAt) != fresh.Doubts(arch, &entry, &coverage, addr, codeAt) {
			t.Fatalf("%v, offset %d: Doubts depends on the previous question", arch, i)
		}
		var e insn.Effect
		insn.Of(arch).Skim(&e, code[i:], addr)
		if e.Flow != insn.Next && used.OpensFrame(arch, code[i:], addr) {
			t.Fatalf("%v, offset %d: a transfer of control opens a frame", arch, i)
		}
		end := i + int(e.Size)
		if e.Flow == insn.Call && !used.EndsInCall(arch, code[i:end], base+uint64(end)) {
			t.Fatalf("%v, offset %d: the call % x is not found", arch, i, code[i:end])
		}
	}
}

// An execution asks for the rule at every byte, twice, so the inputs are kept short.
func FuzzAnalyzer(f *testing.F) {
	for i, target := range testenv.Targets {
		for chunk := range slices.Chunk(fixtureCode(f, target.Arch), 32) {
			f.Add(uint8(i), chunk[0], chunk)
		}
	}
	f.Fuzz(func(t *testing.T, arch, mode uint8, code []byte) {
		checkAnyCode(t, testenv.Targets[arch%3].Arch, code[:min(len(code), 128)], mode)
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

// Each piece here could be a function until the very end of the code, which refutes
// it. Trying them all takes time quadratic in their number.
func TestWorkIsBounded(t *testing.T) {
	const pieces, limit = 300, 100_000
	code := slices.Concat(
		[]byte{0xc3}, // ret
		bytes.Repeat([]byte{0xeb, 0x02, 0xff, 0xc0}, pieces), // jmp 1f; inc %eax; 1:
		[]byte{0x48, 0x89, 0xc3, 0x0f, 0x0b},                 // mov %rax,%rbx; ud2
	)
	a := analyzerOf(machine.AMD64, code, 0)
	spent, rows := a.AnalyseWithin(math.MaxInt32)
	if spent < 5*limit || rows == 0 {
		t.Fatalf("with no limit: %d instructions and %d rows; want over %d, and the first function's row", spent, rows, 5*limit)
	}
	// The walks that are under way when the budget runs out are finished. One
	// of them may start another at each of its steps.
	const slack = 400 * 400
	spent, rows = a.AnalyseWithin(limit)
	if spent > limit+slack || rows != 1 {
		t.Errorf("with a limit of %d: %d instructions and %d rows; want the first function's row", limit, spent, rows)
	}
	// This budget lasts for the decoding, and ends within the first trial.
	pushes := slices.Concat([]byte{0x53, 0xff, 0xd6}, bytes.Repeat([]byte{0x74, 0x00}, 1000)) // push %rbx; call *%rsi; jz 1f; 1:
	if _, rows := analyzerOf(machine.AMD64, pushes, 0).AnalyseWithin(5000); rows != 0 {
		t.Errorf("%d rows from a trial that was cut short", rows)
	}
}

// PHP's interpreter has a thousand handlers in a row, none of which confirms a state.
func TestManyHandlersTakeLinearWork(t *testing.T) {
	const handlers = 3000
	dispatch := []byte{0x41, 0xff, 0x27}                                                                                        // jmp *(%r15)
	handler := slices.Concat([]byte{0xff, 0xd6}, dispatch)                                                                      // call *%rsi
	code := slices.Concat([]byte{0x53}, handler[:2], []byte{0x74, 0x02, 0x5b, 0xc3}, dispatch, bytes.Repeat(handler, handlers)) // push %rbx; ...; jz 1f; pop %rbx; ret; 1:
	if spent, _ := analyzerOf(machine.AMD64, code, 0).AnalyseWithin(math.MaxInt32); spent > 1000*handlers {
		t.Errorf("%d instructions for %d handlers", spent, handlers)
	}
}

// A linker gives a library with no entry point the start of its text as one.
func TestEntryPointOfLibrary(t *testing.T) {
	function := []byte{0x53, 0xff, 0xd6, 0x5b, 0xc3} // push %rbx; call *%rsi; pop %rbx; ret
	startUp := []byte{0x31, 0xed, 0xff, 0xd6, 0xf4}  // xor %ebp,%ebp; call *%rsi; hlt
	for _, test := range []struct {
		code               []byte
		library, outermost bool
	}{
		{function, true, false},
		{function, false, true},
		{startUp, true, true},
	} {
		texts := []codeflow.Text{{Addr: base, Code: test.code}}
		a := codeflow.New(codeflow.Source{Arch: machine.AMD64, Texts: texts, Entry: base, Library: test.library})
		var got rule.Rule
		if !a.Rule(&got, base) || got.Outermost != test.outermost {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestOpensFrameAndEndsInCall(t *testing.T) {
	for _, test := range []struct {
		name        string
		arch        machine.Arch
		code        []byte
		opens, ends bool
	}{
		{"inc; push; call", machine.AMD64, []byte{0xff, 0xc0, 0x53, 0xff, 0xd6}, true, true},
		{"call; push", machine.AMD64, []byte{0xff, 0xd6, 0x53}, false, false},
		{"nop; nop; nop; push", machine.AMD64, []byte{0x90, 0x90, 0x90, 0x53}, false, false},
		{"jal t0", machine.RISCV64, []byte{0xef, 0x02, 0x00, 0x01}, false, true},
	} {
		var l codeflow.Lookahead
		opens := l.OpensFrame(test.arch, test.code, base)
		ends := l.EndsInCall(test.arch, test.code, base)
		if opens != test.opens || ends != test.ends {
			t.Errorf("%s: opens a frame: %v, ends in a call: %v", test.name, opens, ends)
		}
	}
}

func TestImplausibleRules(t *testing.T) {
	const arch = machine.ARM64
	inLinkRegister := rule.Entry(arch)
	if codeflow.Implausible(rule.ABIOf(arch), &inLinkRegister, false) || !codeflow.Implausible(rule.ABIOf(arch), &inLinkRegister, true) {
		t.Error("the link register must be doubted during a call, and only then")
	}
	for name, change := range map[string]func(*rule.Rule){
		"outermost":    func(r *rule.Rule) { r.Outermost = true },
		"signal frame": func(r *rule.Rule) { r.Interrupted = true },
		"saved sp":     func(r *rule.Rule) { r.Regs[rule.ABIOf(arch).SP].Kind = rule.AtCFA },
		"loaded CFA":   func(r *rule.Rule) { r.CFA.Kind = rule.AtReg },
	} {
		r := inLinkRegister
		change(&r)
		if codeflow.Implausible(rule.ABIOf(arch), &r, true) {
			t.Errorf("%s: a rule that no compiler writes is doubted", name)
		}
	}
}

func TestFunctionLargerThanAUnit(t *testing.T) {
	code := slices.Concat([]byte{0x53}, bytes.Repeat([]byte{0x48, 0xff, 0xc3}, 100_000), []byte{0x5b, 0xc3}) // push, inc, pop rbx; ret
	a := analyzerOf(machine.AMD64, code, 0)
	var got rule.Rule
	if !a.Rule(&got, base+1000) || got.CFA.Offset != 16 {
		t.Errorf("in the first piece: got CFA %+v, want rsp+16", got.CFA)
	}
	if a.Rule(&got, base+290_000) && got.CFA.Offset != 16 {
		t.Errorf("in the second piece: got CFA %+v, want rsp+16 or no rule", got.CFA)
	}
}

// A later piece starts amid the function, where a push and a call look like a prologue.
func TestPieceOfFunctionHasNoEntry(t *testing.T) {
	block := []byte{0x74, 0x04, 0x50, 0xff, 0xd6, 0x5a, 0xff, 0xc1}                                        // jz 1f; push %rax; call *%rsi; pop %rdx; 1: inc %ecx
	code := slices.Concat([]byte{0x48, 0x83, 0xec, 0x18}, bytes.Repeat(block, 33_000), []byte{0x0f, 0x0b}) // sub $24,%rsp; ...; ud2
	for _, whole := range []bool{true, false} {
		bounds := codeflow.Bounds{Start: base, End: base + uint64(len(code)), Named: true, Whole: whole}
		src := codeflow.Source{Arch: machine.AMD64, Texts: []codeflow.Text{{Addr: base, Code: code}}}
		src.Bounds = func(uint64) codeflow.Bounds { return bounds }
		var got rule.Rule
		if codeflow.New(src).Rule(&got, bounds.End-2-uint64(len(block))) && got.CFA.Offset != 32 {
			t.Errorf("with a symbol: %v: got CFA %+v, want rsp+32 or no rule", whole, got.CFA)
		}
	}
}

func TestMillicodeOutsideWindow(t *testing.T) {
	const routine = base + 0x1000
	window := codeflow.Text{Addr: base, Code: []byte{0xef, 0x12, 0x00, 0x00, 0x82, 0x95, 0x02, 0x90}} // jal t0, routine; jalr a1; ebreak
	millicode := []byte{0x41, 0x11, 0x06, 0xe4, 0x82, 0x82}                                           // addi sp,sp,-16; sd ra,8(sp); jr t0
	texts := codeflow.WithFarTargets(machine.RISCV64, window, func(start, end uint64) codeflow.Text {
		code := make([]byte, end-start)
		copy(code[routine-start:], millicode)
		return codeflow.Text{Addr: start, Code: code}
	})
	var got rule.Rule
	a := codeflow.New(codeflow.Source{Arch: machine.RISCV64, Texts: texts, Generated: true})
	if !a.Rule(&got, base+4) || got.CFA.Offset != 16 {
		t.Errorf("got CFA %+v, want sp+16", got.CFA)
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
						callers++
						if p.FramePointer {
							framed++
						}
					}
				}
				// Without the option, a function of variable size still has one.
				if callers < 3 || (framed == callers) != want || (!want && framed > callers/2) {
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
			var got rule.Rule
			for b.Loop() {
				a := analyzerOf(target.Arch, code, 0)
				for i := 0; i < len(code); i += 16 {
					a.Rule(&got, base+uint64(i))
				}
			}
		})
	}
}

// With nothing to say otherwise, the thunk would be taken for a landing pad of the function before.
func TestTailCallOutsideWindow(t *testing.T) {
	const thunk, stub = base + 20, base + 0x100018
	var code []byte
	for _, word := range []uint32{
		0xa9bf7bfd, // stp x29, x30, [sp, #-16]!
		0x910003fd, // mov x29, sp
		0xd63f0020, // blr x1
		0xa8c17bfd, // ldp x29, x30, [sp], #16
		0xd65f03c0, // ret
		0xf9402000, // thunk: ldr x0, [x0, #64]
		0x14040000, // b stub
	} {
		code = binary.LittleEndian.AppendUint32(code, word)
	}
	texts := codeflow.WithFarTargets(machine.ARM64, codeflow.Text{Addr: base, Code: code}, func(start, end uint64) codeflow.Text {
		far := make([]byte, end-start)
		binary.LittleEndian.PutUint32(far[stub-start:], 0xd65f03c0) // ret
		return codeflow.Text{Addr: start, Code: far}
	})
	var got rule.Rule
	a := codeflow.New(codeflow.Source{Arch: machine.ARM64, Texts: texts, Generated: true})
	if want := rule.Entry(machine.ARM64); !a.Rule(&got, thunk) || got.CFA != want.CFA {
		t.Errorf("got CFA %+v, want %+v", got.CFA, want.CFA)
	}
}

func TestFarTargetsAreLimited(t *testing.T) {
	var code []byte
	for i := range uint32(4096) {
		code = binary.LittleEndian.AppendUint32(code, 0x14040000+i*0x400) // b, each to another page
	}
	reads := 0
	codeflow.WithFarTargets(machine.ARM64, codeflow.Text{Addr: base, Code: code}, func(uint64, uint64) codeflow.Text {
		reads++
		return codeflow.Text{}
	})
	if reads != 512 {
		t.Errorf("%d targets were read, want the limit of 512", reads)
	}
}
