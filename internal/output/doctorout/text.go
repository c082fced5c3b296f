// Package doctorout writes the reports of package doctor, as text and as JSON.
package doctorout

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output"
	"example.com/unspool/internal/output/ansi"
)

// A doctorText builds the doctor's report for people.
type doctorText struct {
	out     bytes.Buffer
	palette ansi.Palette
}

func (d *doctorText) printf(format string, args ...any) { fmt.Fprintf(&d.out, format, args...) }

func (d *doctorText) paint(c ansi.Color, s string) string { return string(d.palette.Paint(nil, c, s)) }

func (d *doctorText) writeTo(w io.Writer) error {
	_, err := d.out.WriteTo(w)
	return err
}

// ModuleText writes what one binary ships and lacks.
func ModuleText(w io.Writer, m *doctor.Module, color bool) error {
	d := &doctorText{palette: ansi.Palette(color)}
	d.printf("%s\n", d.paint(ansi.Bold, textio.Clean(m.Name)))
	row := func(label, value string) {
		if value != "" {
			d.printf("  %-15s %s\n", label, textio.Clean(value))
		}
	}
	row("architecture", m.Arch.String())
	row("build ID", string(m.BuildID))
	row("debug file", m.DebugPath)
	row("symbols", m.Symbols.String())
	row("lines", shareOf(m.Lines, "the code"))
	row("unwind tables", shareOf(m.UnwindTables, "the code"))
	row("frame pointers", shareOf(m.FramePointers, "the functions that need a frame"))
	if len(m.Findings) == 0 {
		d.printf("\nIt lacks nothing.\n")
	}
	for _, f := range m.Findings {
		d.printf("\n")
		d.writeFinding("", f)
	}
	return d.writeTo(w)
}

func share(s doctor.Share) string {
	switch {
	case s.Of == 0:
		return "-"
	case s.Have == 0:
		return "none"
	}
	return plural.Percent(s.Have, s.Of)
}

func shareOf(s doctor.Share, whole string) string {
	if s.Have == 0 {
		return share(s)
	}
	return share(s) + " of " + whole
}

func (d *doctorText) writeFinding(indent string, f doctor.Finding) {
	d.printf("%s%s: %s\n", indent, d.paint(ansi.Yellow, string(f.Problem)), textio.Clean(f.Detail))
	d.printf("%s  %s %s\n", indent, d.paint(ansi.Green, "Remedy:"), textio.Clean(f.Remedy))
}

// DiagnosisText writes the weakest links of a capture, then its modules.
func DiagnosisText(w io.Writer, r *doctor.Report, color bool) error {
	d := &doctorText{palette: ansi.Palette(color)}
	d.printf("%s\n", output.Summary(r.Ends))
	if r.Stacks == 0 {
		return d.writeTo(w)
	}
	d.printf("%s: %s named\n", plural.Count(r.Frames, "frame"), plural.Percent(r.Frames-r.Unnamed, r.Frames))
	d.writeWeakest(r)
	if len(r.Modules) > 0 {
		d.writeTable(r.Modules)
		d.writeLacks(r.Modules)
	}
	return d.writeTo(w)
}

func (d *doctorText) writeWeakest(r *doctor.Report) {
	const maxShown = 10
	if len(r.Weakest) == 0 {
		d.printf("\nNo weak link: nothing broke a stack or left a frame unnamed.\n")
		return
	}
	d.printf("\n%s\n", d.paint(ansi.Bold, "Weakest links, worst first:"))
	for i, f := range r.Weakest[:min(len(r.Weakest), maxShown)] {
		var harm []string
		if f.Stacks > 0 {
			harm = append(harm, fmt.Sprintf("broke %s (%s)", plural.Count(f.Stacks, "stack"), plural.Percent(f.Stacks, r.Stacks)))
		}
		if f.Frames > 0 {
			harm = append(harm, fmt.Sprintf("left %s unnamed (%s)", plural.Count(f.Frames, "frame"), plural.Percent(f.Frames, r.Frames)))
		}
		culprit := textio.Clean(f.Module)
		if culprit == "" {
			culprit = string(f.Problem)
		}
		heading := d.paint(ansi.Red, culprit) + " " + strings.Join(harm, " and ")
		d.printf("\n%d. %s\n", i+1, strings.TrimSpace(heading))
		d.writeFinding("   ", f)
	}
	if more := len(r.Weakest) - maxShown; more > 0 {
		d.printf("\n--format json lists %s.\n", plural.Count(more, "more weak link"))
	}
}

func (d *doctorText) writeTable(modules []doctor.Module) {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "FRAMES\tSYMBOLS\tLINES\tUNWIND TABLES\tFRAME POINTERS\tMODULE")
	for _, m := range modules {
		symbols, name := m.Symbols.String(), textio.Clean(m.Name)
		if m.Err != nil {
			symbols, name = "-", fmt.Sprintf("%s (%s)", name, m.Findings[0].Problem)
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\t%s\n", plural.Number(m.Frames), symbols,
			share(m.Lines), share(m.UnwindTables), share(m.FramePointers), name)
	}
	_ = columns.Flush() // a Builder does not fail
	d.printf("\n%s\n\n%s", d.paint(ansi.Bold, "What each module ships:"), table.String())
}

// writeLacks leaves out the modules that no stack enters: the table covers them.
func (d *doctorText) writeLacks(modules []doctor.Module) {
	for _, m := range modules {
		if m.Frames > 0 && len(m.Findings) > 0 {
			d.printf("\n%s\n", d.paint(ansi.Bold, textio.Clean(m.Name)))
			for _, f := range m.Findings {
				d.writeFinding("  ", f)
			}
		}
	}
}
