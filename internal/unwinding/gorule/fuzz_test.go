package gorule

import (
	"bytes"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// ownTable calls fn with the running test's file and its Go table.
func ownTable(t testing.TB, fn func(*objfile.ELF, *pclntab.Table)) {
	if runtime.GOOS != "linux" {
		t.Skip("needs the test to be an ELF file")
	}
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	err = objfile.NewStore(nil, 1<<30).Handle(objfile.Ref{Path: path}).Use(func(o *objfile.OpenModule) error {
		table, err := pclntab.Of(o)
		if err == nil {
			fn(o.Main, table)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// A release that renamed one of these would lose its special treatment unnoticed.
func TestRolesNameRealFunctions(t *testing.T) {
	// These are inlined, or are not on every architecture, or not in every program.
	optional := map[string]bool{
		"runtime.(*sigctxt).pushCall": true, "runtime.coroswitch_m": true,
		"runtime.debugCallV1": true, "runtime.sigpanic0": true, "runtime.debugCallV2": true, "runtime.cgocallback": true,
	}
	ownTable(t, func(_ *objfile.ELF, table *pclntab.Table) {
		found := map[bool]map[string]bool{false: {}, true: {}}
		for fn := range table.Functions() {
			record, _ := table.Lookup(fn.Start)
			found[record.Flags&pclntab.Asm != 0][fn.Name] = true
		}
		for inAssembly, roles := range map[bool]map[string]role{false: compiledRoles, true: assemblyRoles} {
			for name := range roles {
				if !found[inAssembly][name] && !optional[name] {
					t.Errorf("the runtime has no %s (in assembly: %v)", name, inAssembly)
				}
			}
		}
	})
}

// FuzzAssembly takes any bytes for the code of a runtime function, and any for memory.
func FuzzAssembly(f *testing.F) {
	ownTable(f, func(file *objfile.ELF, table *pclntab.Table) {
		var record pclntab.Record
		for fn := range table.Functions() {
			if assemblyRoles[fn.Name] != ordinary {
				record, _ = table.Lookup(fn.Start)
				code := bytes.Clone(file.At(fn.Start)[:fn.End-fn.Start])
				f.Add(uint8(file.Arch-1), fn.Name, code, uint16(len(code)/2), make([]byte, 256))
			}
		}
		random := rand.NewChaCha8([32]byte{})
		for i := range 300 { // the seeds above are of one architecture only
			code := make([]byte, 32)
			_, _ = random.Read(code) // never fails
			f.Add(uint8(i), "runtime.systemstack", code, uint16(i%32), code)
		}
		f.Fuzz(func(t *testing.T, number uint8, name string, code []byte, offset uint16, memory []byte) {
			arch := machine.Arch(number%3 + 1)
			s := funcAddr{conventions: &conventionsOf[arch], Record: record, table: table, code: code, exact: number < 128}
			s.Flags = pclntab.Asm | pclntab.SPWrite
			s.addr = s.Start + uint64(offset)
			s.End = s.Start + uint64(len(code))
			var frameRule rule.Rule
			sw := s.find(&frameRule, []byte(name))

			regs := machine.NewRegs(arch, s.addr, 64)
			regs.Set(s.g, 8)
			mem := rule.Memory{Stack: machine.Bytes{Data: memory}}
			if (!sw.Exists() || sw.Cross(&regs, &mem, false) == Crossed) && !frameRule.Outermost {
				if fault := frameRule.Apply(new(rule.Step), &regs, &mem, s.exact); fault.Kind == rule.Malformed {
					t.Fatalf("%s: %+v", fault.Detail, frameRule)
				}
			}
		})
	})
}
