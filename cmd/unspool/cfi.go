package main

import (
	"bufio"
	"debug/elf"
	"errors"
	"fmt"

	"example.com/unspool/cfi"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/elf/elfcfi"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/machine"
)

const cfiHelp = `Usage: unspool cfi [flags] FILE [ADDRESS]

Prints the call frame information of an ELF file, from .eh_frame and from
.debug_frame (also its debug file's), or only the row for one ELF address,
which is hexadecimal.

A row gives the first address that it holds for, the canonical frame address
(cfa), and where the caller's registers and the return address (ra) are.
[x] is the memory at x.
`

func runCFI(env *environment, args []string) error {
	flags := newFlags("cfi")
	debugDirs := flags.StringArray("debug-dir", nil, debugDirUsage)
	if err := parseFlags(env, flags, cfiHelp, args); err != nil {
		return err
	}
	if flags.NArg() < 1 || flags.NArg() > 2 {
		return usagef("cfi takes a file, and may take one address")
	}
	p := cfiPrinter{env: env, out: bufio.NewWriter(env.stdout), path: flags.Arg(0)}
	if p.single = flags.NArg() == 2; p.single {
		var ok bool
		if p.addr, ok = textio.ParseHex([]byte(flags.Arg(1))); !ok {
			return usagef("%q is not a hexadecimal address", flags.Arg(1))
		}
	}
	store := objfile.NewStore(*debugDirs, 0)
	defer store.Close()
	err := store.Handle(objfile.Ref{Path: p.path}).Use(p.file)
	return errors.Join(err, p.out.Flush())
}

// A cfiPrinter prints the tables of one file.
type cfiPrinter struct {
	env    *environment
	out    *bufio.Writer
	path   string
	arch   machine.Arch
	single bool // only the row for addr is wanted
	addr   uint64
	rows   int
	damage error // the first found
}

func (p *cfiPrinter) file(o *objfile.OpenModule) error {
	if o.Main.Type == elf.ET_REL { // its tables have no addresses until they are relocated
		return fmt.Errorf("%s: an object file, not a linked program or library", p.path)
	}
	p.arch = o.Main.Arch
	for _, section := range []struct {
		name string
		load func(*objfile.OpenModule) (*dwarfcfi.Table, error)
	}{{".eh_frame", elfcfi.EHFrame}, {".debug_frame", elfcfi.DebugFrame}} {
		table, err := section.load(o)
		switch {
		case table == nil:
			p.note(section.name, err)
		case !p.single:
			p.table(section.name, (*cfi.Table)(table))
		case p.rows == 0:
			p.lookup(section.name, (*cfi.Table)(table))
		}
	}
	switch {
	case p.rows == 0 && p.damage != nil:
		return p.damage
	case p.damage != nil:
		p.env.warnf("%v", p.damage)
	case p.rows == 0 && p.single:
		return fmt.Errorf("%s: no call frame information covers address %#x", p.path, p.addr)
	case p.rows == 0:
		p.env.warnf("%s has no call frame information", p.path)
	}
	return nil
}

func (p *cfiPrinter) note(section string, err error) {
	if err != nil && p.damage == nil && !errors.Is(err, cfi.ErrNotCovered) {
		p.damage = fmt.Errorf("%s: %s: %w", p.path, section, err)
	}
}

func (p *cfiPrinter) table(section string, t *cfi.Table) {
	for row, err := range t.Rows() {
		if p.note(section, err); err == nil {
			p.row(section, row, row.Start == row.FuncStart)
		}
	}
}

func (p *cfiPrinter) lookup(section string, t *cfi.Table) {
	var row cfi.Row
	err := t.Row(&row, p.addr)
	if p.note(section, err); err == nil {
		p.row(section, &row, true)
	}
}

func (p *cfiPrinter) row(section string, row *cfi.Row, heading bool) {
	if heading {
		signal := ""
		if row.Signal {
			signal = " signal frame"
		}
		fmt.Fprintf(p.out, "%s %#x-%#x%s\n", section, row.FuncStart, row.FuncEnd, signal)
	}
	fmt.Fprintf(p.out, "  %#x cfa=%s", row.Start, p.rule(row.CFA))
	for reg, rule := range row.Rules() {
		if reg != row.ReturnReg {
			fmt.Fprintf(p.out, " %s=%s", p.arch.RegName(reg), p.rule(rule))
		}
	}
	ret := row.Rule(row.ReturnReg)
	if ret.Kind == cfi.Unspecified || ret.Kind == cfi.Same {
		ret = cfi.Rule{Kind: cfi.ValueReg, Reg: row.ReturnReg}
	}
	fmt.Fprintf(p.out, " ra=%s", p.rule(ret))
	if row.Signed {
		fmt.Fprint(p.out, " signed")
	}
	fmt.Fprintln(p.out)
	p.rows++
}

func (p *cfiPrinter) rule(r cfi.Rule) string {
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
