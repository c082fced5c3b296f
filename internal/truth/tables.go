package truth

import (
	"fmt"

	"example.com/unspool/internal/analysis"
	"example.com/unspool/internal/callframe"
	"example.com/unspool/internal/effect"
	"example.com/unspool/internal/elfcfi"
	"example.com/unspool/internal/frame"
	"example.com/unspool/internal/object"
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
	Table, Derived frame.Loc // the CFAs
}

// Total returns the number of instructions compared.
func (c *Comparison) Total() int { return c.Agreed + c.Declined + c.Disagreed }

// Percent returns n as a share of Total.
func (c *Comparison) Percent(n int) float64 { return 100 * float64(n) / float64(c.Total()) }

// CompareTables derives a rule for each instruction that a file's .eh_frame
// covers, bar padding, and holds it against the table's. The analysis reads no
// table and no debug file. With bare, it reads no symbols either.
func CompareTables(path string, bare bool) (*Comparison, error) {
	store := object.NewStore([]string{}, -1)
	defer store.Close()
	c := &Comparison{}
	err := store.Handle(object.Ref{Path: path}).Use(func(o *object.Object) error {
		table, err := elfcfi.EHFrame(o)
		if err != nil || table == nil {
			return fmt.Errorf("%s: no .eh_frame: %w", path, err)
		}
		use := analysis.UseSymbols
		if bare {
			use = 0
		}
		a, err := analysis.NewOf(o, use)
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

func (c *Comparison) compareRow(f *object.File, a *analysis.Analyzer, row *callframe.Row) {
	var rule frame.Rule
	var e effect.Effect
	row.Compile(&rule, f.Arch)
	if rule.Interrupted { // a signal trampoline, which is known by its bytes
		return
	}
	for addr := row.Start; addr < row.End; addr += uint64(e.Size) {
		if effect.Of(f.Arch).Skim(&e, f.At(addr), addr); e.Padding {
			continue
		}
		rule := simplified(rule, f.Arch, addr)
		agreement := a.Compare(&rule, addr)
		switch agreement {
		case analysis.Agrees:
			c.Agreed++
			continue
		case analysis.Declines:
			c.Declined++
		default:
			c.Disagreed++
		}
		var derived frame.Rule
		a.Rule(&derived, addr)
		c.note(TableMiss{row.FuncStart, addr, 1, agreement == analysis.Disagrees, rule.CFA, derived.CFA})
	}
}

// simplified turns the CFA expression of a PLT, which depends on the program
// counter, into what it comes to at addr.
func simplified(rule frame.Rule, arch machine.Arch, addr uint64) frame.Rule {
	const sp, size = 1 << 20, 64
	if rule.CFA.Kind != frame.Expr {
		return rule
	}
	var step frame.Step
	regs, mem := machine.NewRegs(arch, addr, sp), frame.Memory{Stack: machine.Bytes{Addr: sp, Data: make([]byte, size)}}
	if rule.Apply(&step, &regs, &mem, true).Kind == frame.OK && step.CFA-sp <= size {
		rule.CFA = frame.Loc{Kind: frame.RegPlus, Reg: frame.ABIOf(arch).SP, Offset: int32(step.CFA - sp)}
	}
	return rule
}

func (c *Comparison) note(m TableMiss) {
	for i := len(c.Misses) - 1; i >= 0 && c.Misses[i].Function == m.Function; i-- {
		if c.Misses[i].Disagreed == m.Disagreed {
			c.Misses[i].Count++
			return
		}
	}
	c.Misses = append(c.Misses, m)
}
