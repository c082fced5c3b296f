package output

import (
	"fmt"
	"slices"
	"strings"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/ansi"
	"example.com/unspool/internal/output/jsonfield"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/machine"
)

// This file writes registers, source lines and modules, as text and as JSON.

// A namedRegister is one whose value is known.
type namedRegister struct {
	name  string
	value uint64
}

// listRegisters returns the known registers, by the names that a snapshot has for them.
func listRegisters(regs *machine.Regs) []namedRegister {
	arch := regs.Arch()
	if arch == 0 {
		return nil
	}
	list := []namedRegister{{"pc", regs.PC()}}
	if arch == machine.AMD64 {
		list[0].name = "rip"
	}
	for reg, v := range regs.All() {
		list = append(list, namedRegister{arch.RegName(reg), v})
	}
	return list
}

// appendDetail appends the lines that stand beneath frame number n. The lines of an
// inline chain share their registers, which the last one shows.
func (t *textWriter) appendDetail(b []byte, n int, f *stacks.Frame) []byte {
	if n >= len(t.details) {
		return b
	}
	d := &t.details[n]
	width := len(fmt.Sprint(d.FirstLine + len(d.Source) - 1))
	for i, line := range d.Source {
		number := d.FirstLine + i
		line = textio.Clean(strings.ReplaceAll(line, "\t", "    "))
		if number == f.Line {
			b = t.Paint(b, ansi.Bold, strings.TrimRight(fmt.Sprintf("    > %*d  %s", width, number, line), " "))
		} else {
			b = t.Paint(b, ansi.Faint, strings.TrimRight(fmt.Sprintf("      %*d  %s", width, number, line), " "))
		}
		b = append(b, '\n')
	}
	if f.Kind == stacks.Inlined {
		return b
	}
	const perLine = 4
	for row := range slices.Chunk(listRegisters(&d.Regs), perLine) {
		b = append(b, "  "...)
		for _, r := range row {
			b = fmt.Appendf(t.Paint(b, ansi.Faint, fmt.Sprintf("  %3s", r.name)), " %#016x", r.value)
		}
		b = append(b, '\n')
	}
	return b
}

// appendDetailFields reopens the frame's object with which b ends, and adds d to it.
func appendDetailFields(b []byte, d *stacks.Detail) []byte {
	b = b[:len(b)-1]
	if list := listRegisters(&d.Regs); list != nil {
		b = jsonfield.Key(b, "registers")
		start := len(b)
		for _, r := range list {
			b = jsonfield.Address(b, r.name, r.value)
		}
		b = enclose(b, start, "{}")
	}
	if len(d.Source) > 0 {
		b = jsonfield.Int(b, "source_start", int64(d.FirstLine))
		b = appendStrings(b, "source", d.Source)
	}
	return append(b, '}')
}

// listedModules is the modules last written for each process, which are not repeated.
type listedModules map[int][]stacks.LoadedModule

// ifNew returns the modules of st, or nil if it has none or they have been written.
func (l *listedModules) ifNew(st *stacks.Stack) []stacks.LoadedModule {
	const maxProcesses = 1 << 12
	if len(st.Modules) == 0 || slices.Equal((*l)[st.PID], st.Modules) {
		return nil
	}
	if *l == nil || len(*l) == maxProcesses {
		*l = listedModules{}
	}
	(*l)[st.PID] = st.Modules
	return st.Modules
}

// writeModules writes a table of the modules of st, before the first stack that has them.
func (t *textWriter) writeModules(st *stacks.Stack) {
	modules := t.listed.ifNew(st)
	if modules == nil {
		return
	}
	heading := "Modules"
	if st.PID != 0 {
		heading += fmt.Sprint(" of process ", st.PID)
	}
	b := append(t.Paint(t.b, ansi.Bold, heading), '\n')
	for _, m := range modules {
		id := textio.Clean(string(m.BuildID))
		if id == "" {
			id = "-"
		}
		b = fmt.Appendf(b, "%#016x %-40s %s", m.Address, id, textio.Clean(m.Path))
		if m.Missing {
			b = t.Paint(b, ansi.Red, " [missing]")
		}
		b = append(b, '\n')
	}
	t.b = append(b, '\n')
}

func appendModules(b []byte, modules []stacks.LoadedModule) []byte {
	var elements []byte
	for _, m := range modules {
		elements = append(elements, ',')
		start := len(elements)
		elements = jsonfield.String(elements, "path", m.Path)
		elements = jsonfield.Address(elements, "load_address", m.Address)
		elements = jsonfield.String(elements, "build_id", string(m.BuildID))
		elements = jsonfield.Flag(elements, "missing", m.Missing)
		elements = enclose(elements, start, "{}")
	}
	return appendList(b, "modules", elements)
}
