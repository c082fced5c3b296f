package doctorout

import (
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/ansi"
	"example.com/unspool/internal/output/jsonfield"
)

// InventoryText writes a row for each module, then what each lacks and what was skipped.
func InventoryText(w io.Writer, v *doctor.Inventory, color bool) error {
	d := &doctorText{palette: ansi.Palette(color)}
	var examined, lacking int
	columns := tabwriter.NewWriter(&d.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "SYMBOLS\tLINES\tUNWIND TABLES\tFRAME POINTERS\tMODULE")
	for _, m := range v.Modules {
		name := textio.Clean(m.Name)
		if m.Err != nil {
			fmt.Fprintf(columns, "-\t-\t-\t-\t%s (%s)\n", name, m.Findings[0].Problem)
			continue
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n", m.Symbols, share(m.Lines), share(m.UnwindTables), share(m.FramePointers), name)
		examined++
		if len(m.Findings) > 0 {
			lacking++
		}
	}
	_ = columns.Flush() // a Buffer does not fail

	for _, m := range v.Modules {
		if len(m.Findings) > 0 {
			d.printf("\n%s\n", d.paint(ansi.Bold, textio.Clean(m.Name)))
		}
		for _, f := range m.Findings {
			d.writeFinding("  ", f)
		}
	}
	if len(v.Skipped) > 0 {
		d.printf("\n%s\n", d.paint(ansi.Bold, "Skipped:"))
	}
	for _, s := range v.Skipped {
		d.printf("  %s: %s\n", textio.Clean(s.Path), s.Reason)
	}
	d.printf("\n%s examined, %s with findings; %s not checked, %s skipped, %s\n",
		plural.Count(examined, "module"), plural.Number(lacking), plural.Number(len(v.Modules)-examined),
		plural.Number(len(v.Skipped)), plural.Count(v.OtherFiles, "other file"))
	return d.writeTo(w)
}

// InventoryJSON writes v as one object on one line, with its modules as ModuleJSON has them.
func InventoryJSON(w io.Writer, v *doctor.Inventory) error {
	b := appendList([]byte(`{"modules":`), v.Modules, appendModule)
	b = appendList(jsonfield.Key(b, "skipped"), v.Skipped, appendSkipped)
	b = strconv.AppendInt(jsonfield.Key(b, "other_files"), int64(v.OtherFiles), 10)
	_, err := w.Write(append(b, "}\n"...))
	return err
}

func appendSkipped(b []byte, s *doctor.Skipped) []byte {
	b = textio.AppendJSONString(append(b, `{"path":`...), s.Path)
	return append(jsonfield.String(b, "reason", s.Reason), '}')
}
