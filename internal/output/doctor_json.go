package output

import (
	"io"
	"maps"
	"slices"
	"strconv"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/base/textio"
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
	b = append(appendKey(b, "ends"), '{')
	for i, reason := range slices.Sorted(maps.Keys(r.Ends)) {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(append(textio.AppendJSONString(b, reason.String()), ':'), int64(r.Ends[reason]), 10)
	}
	b = append(b, '}')
	b = strconv.AppendInt(appendKey(b, "frames"), int64(r.Frames), 10)
	b = strconv.AppendInt(appendKey(b, "unnamed"), int64(r.Unnamed), 10)
	b = appendList(appendKey(b, "weakest"), r.Weakest, appendFinding)
	b = appendList(appendKey(b, "modules"), r.Modules, appendModule)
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
	b = appendStringField(b, "build_id", string(m.BuildID))
	b = appendIntField(b, "frames", int64(m.Frames))
	if m.Err != nil {
		b = appendStringField(b, "error", m.Err.Error())
	} else {
		b = appendStringField(b, "arch", m.Arch.String())
		b = appendStringField(b, "file", m.Path)
		b = appendStringField(b, "debug_file", m.DebugPath)
		b = appendStringField(b, "symbols", m.Symbols.String())
		b = appendShare(b, "lines", m.Lines)
		b = appendShare(b, "unwind_tables", m.UnwindTables)
		b = appendShare(b, "frame_pointers", m.FramePointers)
	}
	return append(appendList(appendKey(b, "findings"), m.Findings, appendFinding), '}')
}

func appendShare(b []byte, key string, s doctor.Share) []byte {
	b = strconv.AppendInt(append(appendKey(b, key), `{"have":`...), int64(s.Have), 10)
	return append(strconv.AppendInt(appendKey(b, "of"), int64(s.Of), 10), '}')
}

func appendFinding(b []byte, f *doctor.Finding) []byte {
	b = textio.AppendJSONString(append(b, `{"problem":`...), string(f.Problem))
	b = appendStringField(b, "module", f.Module)
	b = appendIntField(b, "stacks", int64(f.Stacks))
	b = appendIntField(b, "frames", int64(f.Frames))
	b = appendStringField(b, "detail", f.Detail)
	return append(appendStringField(b, "remedy", f.Remedy), '}')
}
