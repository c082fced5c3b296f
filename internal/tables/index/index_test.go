package index

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A stretch is the answer for the addresses [start, end).
type stretch struct {
	start, end uint64
	frames     []Frame
}

func function(symbol, linkage, source string, line uint32) *Function {
	f := &Function{Symbol: symbol, Line: line}
	f.Linkage, f.Source = linkage, source
	return f
}

var sampleModule = Module{
	BuildID:  "00112233445566778899aabbccddeeff00112233",
	Machine:  elf.EM_RISCV,
	Type:     elf.ET_DYN,
	Sources:  FromProgram | FromDWARF,
	Segments: []elf.ProgHeader{{Type: elf.PT_LOAD, Flags: elf.PF_X, Off: 1, Vaddr: 2, Paddr: 3, Filesz: 4, Memsz: 5, Align: 6}},
	Sections: []Section{{".text", elf.SHF_EXECINSTR, 0x1000, 0x9000}, {".data", elf.SHF_WRITE, 1 << 63, 8}},
}

// sampleLines uses every encoding of the format. The frozen file holds it, so it
// must not change.
func sampleLines() []stretch {
	plain := function("plain", "", "plain", 10)
	mangled := function("_ZN1a1bEv", "_ZN1a1bEv", "", 70000)
	clone := function("_ZN1a1bEv.cold", "_ZN1a1bEv", "a::b", 0)
	generic := function("main.f[go.shape.int]", "main.f[go.shape.int]", "main.f[...]", 3)
	generic.Verbatim = true
	all := []stretch{
		{0, 1, []Frame{{File: "start.S", Line: 1}}},
		{0x1000, 0x101f, []Frame{{Function: plain, File: "/src/a.c", Start: 0x1000, Line: 11, Column: 62}}},
		{0x101f, 0x103f, []Frame{{Function: plain, File: "/src/a.c", Start: 0x1000, Line: 9, Column: 63, Discriminator: 1}}},
		{0x103f, 0x1040, []Frame{
			{Function: mangled, File: "/src/b.h", Line: math.MaxUint32, Column: math.MaxUint32, Discriminator: math.MaxUint32, Inlined: true},
			{File: "/src/a.h", Line: 300, Column: 200, Discriminator: 7, Inlined: true},
			{Function: plain, File: "/src/a.c", Start: 0x1000, Line: 12, Column: 3},
		}},
		{0x1050, 0x1060, []Frame{{Function: clone, Start: 0x1048}}},
		{0x1060, 0x1070, []Frame{{Function: generic, File: "/src/main.go", Start: 0x1060, Line: 4}}},
	}
	for i := range uint32(700) { // enough for several chunks, groups, pages and blocks
		name, start := fmt.Sprintf("numbered_%d", i), 0x2000+uint64(i)*40
		all = append(all, stretch{start, start + 1 + uint64(i%40), []Frame{
			{Function: function(name, "", name, i), File: fmt.Sprintf("/src/%d.c", i/30), Start: start, Line: i + i%7, Column: i % 90},
		}})
	}
	return append(all, stretch{1 << 63, math.MaxUint64, []Frame{{Function: plain, Start: 1 << 63}}})
}

func sampleSymbols() []stretch {
	generic := function("main.f[go.shape.int]", "main.f[go.shape.int]", "main.f[...]", 0)
	generic.Verbatim = true
	return []stretch{
		{0x1000, 0x1040, []Frame{{Function: function("plain", "plain", "", 0), File: "a.c", Start: 0x1000}}},
		{0x1048, 0x1060, []Frame{{Function: function("only_a_symbol", "only_a_symbol", "", 0), Start: 0x1048}}},
		{0x1060, 0x1070, []Frame{{Function: generic, Start: 0x1060}}},
	}
}

var sampleAddresses = map[string]uint64{"plain": 0x1000, "numbered_99": 0x2f78, "variable": 1 << 63, "at_zero": 0}

func encode(t testing.TB, lines, symbols []stretch, addresses map[string]uint64) []byte {
	t.Helper()
	var b Builder
	for _, s := range lines {
		b.Add(s.start, s.end, s.frames)
	}
	for _, s := range symbols {
		b.AddSymbol(s.start, s.end, s.frames[0])
	}
	for name, addr := range addresses {
		b.AddAddress(name, addr)
		b.AddAddress(name, addr+1) // the first holds
	}
	data, err := b.Encode(&sampleModule)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func sample(t testing.TB) []byte { return encode(t, sampleLines(), sampleSymbols(), sampleAddresses) }

func open(data []byte) (*Table, error) { return Open(data, func(int64) {}) }

func mustOpen(t testing.TB, data []byte) *Table {
	t.Helper()
	table, err := open(data)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func sameFrame(a, b Frame) bool {
	f, g := a.Function, b.Function
	a.Function, b.Function = nil, nil
	if f == nil || g == nil {
		return f == g && a == b
	}
	return a == b && f.Symbol == g.Symbol && f.Linkage == g.Linkage && f.Source == g.Source && f.Line == g.Line && f.Verbatim == g.Verbatim
}

// verify looks up both ends of each stretch, and the addresses just outside. A wrong
// answer fails the test. It returns the first error, and goes on past it.
func verify(t *testing.T, lookup func(uint64, func(Frame)) error, all []stretch) (first error) {
	t.Helper()
	var got []Frame
	check := func(addr uint64, want []Frame) {
		got = got[:0]
		err := lookup(addr, func(f Frame) { got = append(got, f) })
		if err == nil && !slices.EqualFunc(got, want, sameFrame) {
			t.Fatalf("%#x gives %+v, want %+v", addr, got, want)
		}
		if first == nil {
			first = err
		}
	}
	for i, s := range all {
		check(s.start, s.frames)
		check(s.end-1, s.frames)
		if i+1 == len(all) || all[i+1].start > s.end {
			check(s.end, nil)
		}
		if s.start > 0 && (i == 0 || all[i-1].end < s.start) {
			check(s.start-1, nil)
		}
	}
	return first
}

func verifySample(t *testing.T, data []byte) error {
	t.Helper()
	table, err := open(data)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(table.Module, sampleModule) {
		t.Fatalf("the module is %+v, want %+v", table.Module, sampleModule)
	}
	addresses := map[string]uint64{}
	err = table.Addresses("", func(name string, addr uint64) bool {
		addresses[name] = addr
		return true
	})
	if err == nil && !reflect.DeepEqual(addresses, sampleAddresses) {
		t.Fatalf("the addresses are %v, want %v", addresses, sampleAddresses)
	}
	return errors.Join(err, verify(t, table.Lookup, sampleLines()), verify(t, table.LookupSymbol, sampleSymbols()))
}

func TestEveryEncodingReadsBack(t *testing.T) {
	data := sample(t)
	if err := verifySample(t, data); err != nil {
		t.Error(err)
	}
	if !bytes.Equal(data, sample(t)) {
		t.Error("the same calls gave other bytes")
	}
	if head := data[:HeadSize]; !Recognize(head) || BuildID(head) != sampleModule.BuildID {
		t.Errorf("the head gives the build ID %q", BuildID(head))
	}
}

// The file was written by the first release that had the format. Never write it again.
func TestVersion1StaysReadable(t *testing.T) {
	data, err := os.ReadFile("testdata/version1.index")
	if err == nil {
		err = verifySample(t, data)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestRandomAnswersReadBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	number := func() uint32 { return uint32(rng.Uint64() >> 32 >> rng.IntN(33)) }
	functions := []*Function{nil}
	for range 50 {
		name := strings.Repeat("ab", rng.IntN(4)) + fmt.Sprint(rng.IntN(9))
		functions = append(functions, function(name, name[:rng.IntN(len(name)+1)], fmt.Sprint(name, rng.IntN(2)), uint32(rng.IntN(2))))
	}
	for range 20 {
		var all []stretch
		var callers []Frame
		addr := uint64(number())
		for range rng.IntN(500) {
			f := Frame{Function: functions[rng.IntN(len(functions))], File: "abc"[:rng.IntN(4)], Line: number(), Column: number(), Discriminator: number()}
			callers = callers[rng.IntN(len(callers)+1):]
			f.Inlined = len(callers) > 0
			if !f.Inlined {
				f.Start = uint64(rng.IntN(3))
			}
			callers = append([]Frame{f}, callers...)
			start := addr + uint64(rng.IntN(2))*uint64(number())
			addr = start + 1 + uint64(number())
			all = append(all, stretch{start, addr, callers})
		}
		if err := verify(t, mustOpen(t, encode(t, all, nil, nil)).Lookup, all); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAddressesStartAtAName(t *testing.T) {
	table := mustOpen(t, sample(t))
	for from, want := range map[string]string{"": "at_zero", "at_zero": "at_zero", "b": "numbered_99", "plain": "plain", "plain2": "variable", "z": ""} {
		got := ""
		err := table.Addresses(from, func(name string, _ uint64) bool {
			got = name
			return false
		})
		if got != want || err != nil {
			t.Errorf("from %q: got %q, %v; want %q", from, got, err, want)
		}
	}
}

func TestKnownNamesCostNoAllocation(t *testing.T) {
	table := mustOpen(t, sample(t))
	frames := 0
	allocations := testing.AllocsPerRun(10, func() { _ = table.Lookup(0x103f, func(Frame) { frames++ }) })
	if allocations != 0 || frames == 0 {
		t.Errorf("%v allocations for %d frames", allocations, frames)
	}
}
