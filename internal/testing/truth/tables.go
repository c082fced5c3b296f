package truth

import (
	"fmt"

	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A Comparison counts instructions by how the rule derived from the code
// compares with the one in the file's .eh_frame.
type Comparison struct {
	Agreed, Declined, Disagreed int
	// Misses holds, for each entry of the table, its first instruction that was
	// declined and its first that disagreed.
	Misses []TableMiss
}

// A TableMiss stands for Count instructions of one function.
type TableMiss struct {
	Function, Addr uint64
	Count          int
	Disagreed      bool
	Table, Derived rule.Loc // the CFAs
}

// Total returns the number of instructions compared.
func (c *Comparison) Total() int { return c.Agreed + c.Declined + c.Disagreed }

// Percent returns n as a share of Total.
func (c *Comparison) Percent(n int) float64 { return 100 * float64(n) / float64(c.Total()) }

// CompareTables derives a rule for each instruction that a file's .eh_frame
// covers, bar padding, and holds it against the table's. The analysis reads no
// table and no debug file. With bare, it reads no symbols either.
func CompareTables(path string, bare bool) (*Comparison, error) {
	store := objfile.NewStore([]string{}, -1)
	defer store.Close()
	c := &Comparison{}
	err := store.Handle(objfile.Ref{Path: path}).Use(func(o *objfile.OpenModule) error {
		table, err := elfcfi.EHFrame(o)
		if err != nil || table == nil {
			return fmt.Errorf("%s: no .eh_frame: %w", path, err)
		}
		use := codeflow.UseSymbols
		if bare {
			use = 0
		}
		a, err := codeflow.NewOf(o, use)
		if err != nil {
			return err
		}
		for row, err := range table.Rows() {
			if err != nil {
				return err
			}
			c.compareRow(o.Main, a, row)
		}
		return nil
	})
	return c, err
}

func (c *Comparison) compareRow(f *objfile.ELF, a *codeflow.Analyzer, row *dwarfcfi.Row) {
	var compiled rule.Rule
	var e insn.Effect
	row.Compile(&compiled, f.Arch)
	if compiled.Interrupted { // a signal trampoline, which is known by its bytes
		return
	}
	for addr := row.Start; addr < row.End; addr += uint64(e.Size) {
		insn.Of(f.Arch).Skim(&e, f.At(addr), addr)
		if e.Padding {
			continue
		}
		frameRule := simplified(compiled, f.Arch, addr)
		agreement := a.Compare(&frameRule, addr)
		switch agreement {
		case codeflow.Agrees:
			c.Agreed++
			continue
		case codeflow.Declines:
			c.Declined++
		default:
			c.Disagreed++
		}
		var derived rule.Rule
		a.Rule(&derived, addr)
		c.note(TableMiss{
			Function:  row.FuncStart,
			Addr:      addr,
			Count:     1,
			Disagreed: agreement == codeflow.Disagrees,
			Table:     frameRule.CFA,
			Derived:   derived.CFA,
		})
	}
}

// simplified turns the CFA expression of a PLT, which depends on the program
// counter, into what it comes to at addr.
func simplified(frameRule rule.Rule, arch machine.Arch, addr uint64) rule.Rule {
	const sp, size = 1 << 20, 64
	if frameRule.CFA.Kind != rule.Expr {
		return frameRule
	}
	var step rule.Step
	regs := machine.NewRegs(arch, addr, sp)
	mem := rule.Memory{Stack: machine.Bytes{Addr: sp, Data: make([]byte, size)}}
	if frameRule.Apply(&step, &regs, &mem, true).Kind == rule.OK && step.CFA-sp <= size {
		frameRule.CFA = rule.Loc{Kind: rule.RegPlus, Reg: rule.ABIOf(arch).SP, Offset: int32(step.CFA - sp)}
	}
	return frameRule
}

// note adds m to an earlier miss of the same function and kind, or else lists it.
func (c *Comparison) note(m TableMiss) {
	for i := len(c.Misses) - 1; i >= 0 && c.Misses[i].Function == m.Function; i-- {
		if c.Misses[i].Disagreed == m.Disagreed {
			c.Misses[i].Count++
			return
		}
	}
	c.Misses = append(c.Misses, m)
}
