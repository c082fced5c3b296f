package doctorout

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/jsonfield"
)

// ModuleJSON writes a binary as the one module of a report without stacks, so
// that a program reads both alike.
func ModuleJSON(w io.Writer, m *doctor.Module) error {
	b := appendList([]byte(`{"modules":`), []doctor.Module{*m}, appendModule)
	_, err := w.Write(append(b, "}\n"...))
	return err
}

// DiagnosisJSON writes r as one object on one line.
func DiagnosisJSON(w io.Writer, r *doctor.Report) error {
	b := strconv.AppendInt([]byte(`{"stacks":`), int64(r.Stacks), 10)
	b = append(jsonfield.Key(b, "ends"), '{')
	for i, reason := range slices.Sorted(maps.Keys(r.Ends)) {
		if i > 0 {
			b = append(b, ',')
		}
		b = textio.AppendJSONString(b, reason.String())
		b = strconv.AppendInt(append(b, ':'), int64(r.Ends[reason]), 10)
	}
	b = append(b, '}')
	b = jsonfield.Uint(b, "frames", uint64(r.Frames))
	b = jsonfield.Uint(b, "unnamed", uint64(r.Unnamed))
	b = appendList(jsonfield.Key(b, "weakest"), r.Weakest, appendFinding)
	b = appendList(jsonfield.Key(b, "modules"), r.Modules, appendModule)
	_, err := w.Write(append(b, "}\n"...))
	return err
}

func appendList[T any](b []byte, items []T, appendItem func([]byte, *T) []byte) []byte {
	b = append(b, '[')
	for i := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, &items[i])
	}
	return append(b, ']')
}

func appendModule(b []byte, m *doctor.Module) []byte {
	b = textio.AppendJSONString(append(b, `{"module":`...), m.Name)
	b = jsonfield.String(b, "build_id", string(m.BuildID))
	b = jsonfield.Int(b, "frames", int64(m.Frames))
	if m.Err != nil {
		b = jsonfield.String(b, "error", m.Err.Error())
	} else {
		b = jsonfield.String(b, "arch", m.Arch.String())
		b = jsonfield.String(b, "file", m.Path)
		b = jsonfield.String(b, "debug_file", m.DebugPath)
		b = jsonfield.String(b, "symbols", m.Symbols.String())
		b = appendShare(b, "lines", m.Lines)
		b = appendShare(b, "unwind_tables", m.UnwindTables)
		b = appendShare(b, "frame_pointers", m.FramePointers)
	}
	b = appendList(jsonfield.Key(b, "findings"), m.Findings, appendFinding)
	return append(b, '}')
}

func appendShare(b []byte, key string, s doctor.Share) []byte {
	return fmt.Appendf(jsonfield.Key(b, key), `{"have":%d,"of":%d}`, s.Have, s.Of)
}

func appendFinding(b []byte, f *doctor.Finding) []byte {
	b = textio.AppendJSONString(append(b, `{"problem":`...), string(f.Problem))
	b = jsonfield.String(b, "module", f.Module)
	b = jsonfield.Int(b, "stacks", int64(f.Stacks))
	b = jsonfield.Int(b, "frames", int64(f.Frames))
	b = jsonfield.String(b, "detail", f.Detail)
	b = jsonfield.String(b, "remedy", f.Remedy)
	return append(b, '}')
}
