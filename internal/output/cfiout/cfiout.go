// Package cfiout prints the call frame information of a file, for "unspool cfi".
package cfiout

import (
	"bufio"
	"debug/elf"
	"errors"
	"fmt"
	"io"

	"example.com/unspool/cfi"
	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// Options says what to print.
type Options struct {
	Path  string
	Store *module.Store // finds the file and its debug file
	// OneRow asks for only the row that covers the ELF address Addr.
	OneRow bool
	Addr   uint64
	// Warn is told of damage that left other rows to print, and of a file with none.
	Warn func(error)
}

// Print writes the rows of .eh_frame and then those of .debug_frame.
func Print(w io.Writer, opts Options) error {
	p := printer{Options: opts, out: bufio.NewWriter(w)}
	err := bridge.StoreOf(opts.Store).Handle(objfile.Ref{Path: opts.Path}).Use(p.printFile)
	return errors.Join(err, p.out.Flush())
}

// A printer prints the tables of one file.
type printer struct {
	Options
	out    *bufio.Writer
	arch   machine.Arch
	rows   int
	damage error // the first found
}

func (p *printer) printFile(o *objfile.OpenModule) error {
	if o.Main.Type == elf.ET_REL { // its tables have no addresses until they are relocated
		return fmt.Errorf("%s: an object file, not a linked program or library", p.Path)
	}
	p.arch = o.Main.Arch
	for _, section := range []struct {
		name string
		load func(*objfile.OpenModule) (*dwarfcfi.Table, error)
	}{{".eh_frame", elfcfi.EHFrame}, {".debug_frame", elfcfi.DebugFrame}} {
		table, err := section.load(o)
		switch {
		case table == nil:
			p.noteDamage(section.name, err)
		case !p.OneRow:
			p.printTable(section.name, (*cfi.Table)(table))
		case p.rows == 0:
			p.printOneRow(section.name, (*cfi.Table)(table))
		}
	}
	switch {
	case p.rows == 0 && p.damage != nil:
		return p.damage
	case p.damage != nil:
		p.Warn(p.damage)
	case p.rows == 0 && p.OneRow:
		return fmt.Errorf("%s: no call frame information covers address %#x", p.Path, p.Addr)
	case p.rows == 0:
		p.Warn(fmt.Errorf("%s has no call frame information", p.Path))
	}
	return nil
}

func (p *printer) noteDamage(section string, err error) {
	if err != nil && p.damage == nil && !errors.Is(err, cfi.ErrNotCovered) {
		p.damage = fmt.Errorf("%s: %s: %w", p.Path, section, err)
	}
}

func (p *printer) printTable(section string, t *cfi.Table) {
	for row, err := range t.Rows() {
		p.noteDamage(section, err)
		if err == nil {
			p.printRow(section, row, row.Start == row.FuncStart)
		}
	}
}

func (p *printer) printOneRow(section string, t *cfi.Table) {
	var row cfi.Row
	err := t.Row(&row, p.Addr)
	p.noteDamage(section, err)
	if err == nil {
		p.printRow(section, &row, true)
	}
}

func (p *printer) printRow(section string, row *cfi.Row, heading bool) {
	if heading {
		signal := ""
		if row.Signal {
			signal = " signal frame"
		}
		fmt.Fprintf(p.out, "%s %#x-%#x%s\n", section, row.FuncStart, row.FuncEnd, signal)
	}
	fmt.Fprintf(p.out, "  %#x cfa=%s", row.Start, p.formatRule(row.CFA))
	for reg, rule := range row.Rules() {
		if reg != row.ReturnReg {
			fmt.Fprintf(p.out, " %s=%s", p.arch.RegName(reg), p.formatRule(rule))
		}
	}
	ret := row.Rule(row.ReturnReg)
	if ret.Kind == cfi.Unspecified || ret.Kind == cfi.Same {
		ret = cfi.Rule{Kind: cfi.ValueReg, Reg: row.ReturnReg}
	}
	fmt.Fprintf(p.out, " ra=%s", p.formatRule(ret))
	if row.Signed {
		fmt.Fprint(p.out, " signed")
	}
	fmt.Fprintln(p.out)
	p.rows++
}

func (p *printer) formatRule(r cfi.Rule) string {
	switch r.Kind {
	case cfi.AtOffset:
		return fmt.Sprintf("[cfa%+d]", r.Offset)
	case cfi.ValueOffset:
		return fmt.Sprintf("cfa%+d", r.Offset)
	case cfi.ValueReg:
		if r.Offset == 0 {
			return p.arch.RegName(r.Reg)
		}
		return fmt.Sprintf("%s%+d", p.arch.RegName(r.Reg), r.Offset)
	case cfi.AtExpr:
		return fmt.Sprintf("[expr(%x)]", r.Expr)
	case cfi.ValueExpr:
		return fmt.Sprintf("expr(%x)", r.Expr)
	}
	return r.Kind.String()
}
