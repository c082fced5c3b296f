package sframe

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

const fixtures = "../../testbins/sframe"

func useFile(t testing.TB, data []byte, fn func(*objfile.OpenModule, *Table)) {
	t.Helper()
	store := objfile.NewStore(nil, 1<<30)
	err := store.Image("library", bytes.NewReader(data), int64(len(data))).Use(func(o *objfile.OpenModule) error {
		table, err := Of(o)
		if table == nil {
			t.Fatalf("no table: %v", err)
		}
		fn(o, table)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func readFixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(fixtures, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// endless is a memory in which each word tells its address. Like a sample, it
// holds nothing just below the stack pointer.
type endless struct{ sp uint64 }

func (e endless) ReadMemory(p []byte, addr uint64) (int, error) {
	if e.sp-addr-1 < 128 {
		return 0, io.EOF
	}
	for i := range p {
		p[i] = byte((addr*3 + 1<<40) >> (8 * i))
	}
	return len(p), nil
}

// An outcome is what a rule does, whatever its form.
type outcome struct {
	outermost, interrupted bool
	regs                   machine.Regs
}

func apply(t *testing.T, r *rule.Rule, arch machine.Arch, pc uint64) outcome {
	if r.Outermost {
		return outcome{outermost: true}
	}
	regs := machine.NewRegs(arch, pc, 0)
	for reg := range machine.Reg(rule.ABIOf(arch).NumRegs) {
		regs.Set(reg, uint64(reg+1)<<24)
	}
	var step rule.Step
	if fault := r.Apply(&step, &regs, &rule.Memory{Rest: endless{regs.SP()}}, true); fault.Kind != rule.OK {
		t.Fatalf("at %#x: %v", pc, fault.Err(arch))
	}
	step.Scratch.ForgetIn(&step.Regs)
	return outcome{interrupted: r.Interrupted, regs: step.Regs}
}

// agrees allows got to know fewer registers, but not to lack the frame pointer.
func (got outcome) agrees(want outcome) bool {
	if got.outermost || want.outermost {
		return got == want
	}
	for reg := range want.regs.All() {
		if _, known := got.regs.Get(reg); !known && reg != rule.ABIOf(got.regs.Arch()).FP {
			want.regs.Forget(reg)
		}
	}
	return got == want
}

func TestAgreesWithEHFrame(t *testing.T) {
	for name, functions := range map[string]int{ // as readelf --sframe counts them
		"v1-x86-64.so": 10, "v1-x86-64-lld.so": 8, "v1-arm64.so": 9,
		"v2-x86-64.so": 10, "v2-arm64.so": 9, "v3-x86-64.so": 13,
	} {
		t.Run(name, func(t *testing.T) {
			useFile(t, readFixture(t, name), func(o *objfile.OpenModule, table *Table) {
				ranges := slices.Collect(table.Functions())
				if len(ranges) != functions {
					t.Errorf("%d functions, want %d", len(ranges), functions)
				}
				for addr := range ranges[len(ranges)-1].End + 16 {
					covered := slices.ContainsFunc(ranges, func(r Range) bool { return r.Start <= addr && addr < r.End })
					compareAt(t, o, table, addr, covered)
				}
			})
		})
	}
}

func compareAt(t *testing.T, o *objfile.OpenModule, table *Table, addr uint64, covered bool) {
	var r, other rule.Rule
	if ok, err := table.Rule(&r, addr); ok != covered || err != nil {
		t.Fatalf("at %#x: found %v, %v; want %v", addr, ok, err, covered)
	}
	if !covered {
		return
	}
	var row dwarfcfi.Row
	eh, err := elfcfi.EHFrame(o)
	if err == nil {
		err = eh.Row(&row, addr)
	}
	if err != nil {
		t.Fatalf("at %#x: %v", addr, err)
	}
	arch := o.Main.Arch
	row.Compile(&other, arch)
	if fp := rule.ABIOf(arch).FP; other.CFA == rule.Entry(arch).CFA {
		// At a return GCC still names the slots of registers that it has popped.
		saved := other.Regs[fp]
		clear(other.Regs[:])
		other.Regs[fp] = saved
	}
	if got, want := apply(t, &r, arch, addr), apply(t, &other, arch, addr); !got.agrees(want) {
		t.Fatalf("at %#x:\n got %+v\nwant %+v", addr, got, want)
	}
}

func TestFoundWithoutSections(t *testing.T) {
	data := readFixture(t, "v3-x86-64.so")
	clear(data[0x28:0x30]) // e_shoff
	useFile(t, data, func(_ *objfile.OpenModule, table *Table) {
		if n := table.count(); n != 13 {
			t.Errorf("%d functions, want 13", n)
		}
	})
}

// section returns a version 3 section, at address 0, for a function at 0x100.
func section(attributesAndRows ...byte) []byte {
	return append([]byte{
		0xe2, 0xde, 3, flagFDESorted, 3, 0, 0xf8, 0,
		1, 0, 0, 0, 1, 0, 0, 0, byte(len(attributesAndRows)), 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0,
		0, 1, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0,
	}, attributesAndRows...)
}

func TestUnusualFunctions(t *testing.T) {
	for name, c := range map[string]struct {
		data      []byte
		outermost bool
		err       string
	}{
		"no rows":             {data: section(0, 0, 0, 0, 0), outermost: true},
		"signal with no rows": {data: section(0, 0, infoSignal, 0, 0)},
		"later FDE type":      {data: section(1, 0, 0, 2, 0, 0, 3, 8)},
		"first row is late":   {data: section(1, 0, 0, 0, 0, 4, 3, 8)},
		"missing row":         {data: section(2, 0, 0, 0, 0, 0, 3, 8), err: "cut short"},
		"block of no size":    {data: section(1, 0, infoPCTypeMask, 0, 0, 0, 3, 8), err: "descriptor"},
		"CFA on itself":       {data: section(1, 0, 0, fdeTypeFlex, 0, 0, 5, 2, 8), err: "malformed"},
		"version 4":           {data: slices.Replace(section(), 2, 3, 4), err: "unknown version 4"},
		"s390x":               {data: slices.Replace(section(), 4, 5, 4), err: "ABI 4"},
		"cut":                 {data: section()[:40], err: "describes 44 bytes"},
	} {
		var rule rule.Rule
		var ok bool
		table, err := parse(c.data, 0, machine.AMD64)
		if err == nil {
			ok, err = table.Rule(&rule, 0x100)
		}
		if ok != c.outermost || rule.Outermost != c.outermost || (err != nil) != (c.err != "") || (err != nil && !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%s: found %v, outermost %v, error %v", name, ok, rule.Outermost, err)
		}
	}
}

func FuzzTable(f *testing.F) {
	paths, _ := filepath.Glob(filepath.Join(fixtures, "*.so"))
	for _, path := range paths {
		useFile(f, readFixture(f, filepath.Base(path)), func(o *objfile.OpenModule, _ *Table) {
			data, _ := locate(o.Main)
			f.Add(bytes.Clone(data))
		})
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, arch := range []machine.Arch{machine.AMD64, machine.ARM64} {
			table, err := parse(data, 0x1000, arch)
			if err != nil {
				continue
			}
			regs := machine.NewRegs(arch, 0, 0x8000)
			for r := range table.Functions() {
				for _, addr := range []uint64{r.Start, r.Start + 5, r.End - 1} {
					var r rule.Rule
					ok, err := table.Rule(&r, addr)
					if ok && err != nil {
						t.Fatalf("both a rule and %v", err)
					}
					if ok && !r.Outermost {
						r.Apply(new(rule.Step), &regs, &rule.Memory{Rest: endless{regs.SP()}}, true)
					}
				}
			}
		}
	})
}
