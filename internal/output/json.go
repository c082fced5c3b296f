package output

import (
	"io"
	"strconv"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// NewJSON returns a Writer of one JSON object a line. It does without
// encoding/json, which would cost a hundred times the unwinding.
func NewJSON(w io.Writer) Writer { return &jsonWriter{buffer{w: w}} }

type jsonWriter struct{ buffer }

func (j *jsonWriter) Write(st *stacks.MachineStack) error {
	s := st.Sample
	b := append(j.b, '{')
	// Each field is written with a comma before it; the first is taken out.
	first := len(b)
	b = appendIntField(b, "pid", int64(s.PID))
	b = appendIntField(b, "tid", int64(s.TID))
	b = appendStringField(b, "name", s.Name)
	b = appendIntField(b, "signal", int64(s.Signal))
	b = appendIntField(b, "time", int64(s.Time))
	b = appendStringField(b, "event", s.Event)
	if s.Weight != 0 {
		b = strconv.AppendUint(appendKey(b, "weight"), s.Weight, 10)
	}
	b = appendStringField(b, "end", st.End.Reason.String())
	if st.End.Reason != unwind.Complete {
		b = appendStringField(b, "end_detail", st.End.String())
	}
	b = append(b, `,"frames":[`...)
	j.b = append(b[:first], b[first+1:]...)

	for i, f := range st.Frames {
		site := st.Sites[i]
		if site.Rendered == nil {
			site.Rendered = renderJSON(site)
		}
		for k, fields := range site.Rendered {
			if i+k > 0 {
				j.b = append(j.b, ',')
			}
			j.b = append(appendFrameStart(j.b, f), fields...)
		}
		j.spill()
	}
	j.b = append(j.b, "]}\n"...)
	j.spill()
	return j.err
}

// appendFrameStart opens an entry with the fields that frames at one site do
// not share.
func appendFrameStart(b []byte, f unwind.Frame) []byte {
	b = appendHex(append(b, `{"pc":"`...), f.PC)
	if f.SP != 0 {
		b = appendHex(append(b, `","sp":"`...), f.SP)
	}
	b = append(b, `","method":"`...)
	b = append(b, f.Method.String()...)
	return append(b, '"')
}

// renderJSON returns the rest of each location's entry.
func renderJSON(site *stacks.Site) [][]byte {
	entries := make([][]byte, len(site.Locations))
	for i := range site.Locations {
		var scratch [512]byte
		b := appendLocation(appendPlace(scratch[:0], site), site, &site.Locations[i])
		entries[i] = append(append(make([]byte, 0, len(b)+1), b...), '}')
	}
	return entries
}

func appendPlace(b []byte, site *stacks.Site) []byte {
	if site.Exact {
		b = append(b, `,"exact":true`...)
	}
	b = appendStringField(b, "module", moduleName(site))
	if site.Module == nil {
		return b
	}
	// With these a frame can be named later, where the debug files are.
	if !site.Named() {
		b = appendStringField(b, "build_id", string(site.Module.Info.BuildID))
	}
	key := "elf_address"
	if !site.HasELFAddr {
		key = "file_offset"
	}
	return append(appendHex(append(appendKey(b, key), '"'), site.ELFAddr), '"')
}

func appendLocation(b []byte, site *stacks.Site, l *symbol.Location) []byte {
	b = appendStringField(b, "function", l.Function)
	if l.Linkage != l.Function {
		b = appendStringField(b, "linkage", l.Linkage)
	}
	if offset, known := site.Offset(); known && !l.Inlined {
		b = strconv.AppendUint(appendKey(b, "offset"), offset, 10)
	}
	b = appendStringField(b, "file", l.File)
	b = appendIntField(b, "line", int64(l.Line))
	b = appendIntField(b, "column", int64(l.Column))
	b = appendIntField(b, "start_line", int64(l.StartLine))
	if l.Inlined {
		b = append(b, `,"inlined":true`...)
	}
	return b
}

func appendKey(b []byte, key string) []byte {
	return append(append(append(b, ',', '"'), key...), '"', ':')
}

// appendIntField leaves out zero, which means unknown.
func appendIntField(b []byte, key string, v int64) []byte {
	if v == 0 {
		return b
	}
	return strconv.AppendInt(appendKey(b, key), v, 10)
}

// appendStringField leaves out the empty string, which means unknown.
func appendStringField(b []byte, key, v string) []byte {
	if v == "" {
		return b
	}
	return textio.AppendJSONString(appendKey(b, key), v)
}
