package output

import (
	"io"
	"slices"

	"example.com/unspool/internal/output/jsonfield"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// NewJSON returns a Writer of one JSON object a line, as docs/formats.md describes.
func NewJSON(w io.Writer) Writer { return &jsonWriter{buffer: buffer{w: w}} }

type jsonWriter struct {
	buffer
	creator renderedPlace
	listed  listedModules
	cache   chainCache[[][]byte] // the end of each frame's object
}

func (j *jsonWriter) Write(st *stacks.Stack) error {
	start := len(j.b)
	j.b = appendSampleFields(j.b, st)
	j.b = j.appendGoroutine(j.b, st)
	j.b = appendModules(j.b, j.listed.ifNew(st))
	j.b[start] = '{' // in place of the first field's comma
	j.b = append(j.b, `,"frames":[`...)

	first := true
	details := st.Details
	for chain := range stacks.Chains(st.Frames) {
		b := j.b
		for i, rest := range j.cache.get(chain, renderJSON) {
			if !first {
				b = append(b, ',')
			}
			first = false
			b = appendFrameStart(b, &chain[i])
			b = append(b, rest...)
			if len(details) > 0 {
				b = appendDetailFields(b, &details[0])
				details = details[1:]
			}
		}
		j.b = b
		j.flushIfFull()
	}
	j.b = append(j.b, "]}\n"...)
	j.flushIfFull()
	return j.err
}

// appendSampleFields appends all but the frames. There is always at least one field.
func appendSampleFields(b []byte, st *stacks.Stack) []byte {
	b = jsonfield.Int(b, "pid", int64(st.PID))
	b = jsonfield.Int(b, "tid", int64(st.TID))
	b = jsonfield.String(b, "name", st.Name)
	b = jsonfield.Int(b, "signal", int64(st.Signal))
	b = jsonfield.Int(b, "time", int64(st.Time))
	b = jsonfield.String(b, "event", st.Event)
	if st.Weight != 0 {
		b = jsonfield.Uint(b, "weight", st.Weight)
	}
	b = appendCauseFields(b, st)
	b = appendGroupFields(b, st.Group)
	b = jsonfield.String(b, "end", st.End.Reason.String())
	if st.End.Reason != unwind.Complete {
		b = jsonfield.String(b, "end_detail", st.End.String())
	}
	return b
}

// appendFrameStart opens a frame's object with the fields that frames at one
// place do not share. It runs for every frame, so it spells its keys itself.
func appendFrameStart(b []byte, f *stacks.Frame) []byte {
	b = append(b, `{"pc":"`...)
	b = appendHex(b, f.PC)
	if f.SP != 0 {
		b = append(b, `","sp":"`...)
		b = appendHex(b, f.SP)
	}
	b = append(b, `","method":"`...)
	b = append(b, f.Method.String()...)
	return append(b, '"')
}

// renderJSON returns the rest of each frame's object.
func renderJSON(chain stacks.InlineChain) [][]byte {
	named := chain.Outermost().Function != ""
	entries := make([][]byte, len(chain))
	for i := range chain {
		var scratch [512]byte
		b := appendModuleFields(scratch[:0], chain[i].Place, named)
		b = appendSourceFields(b, &chain[i])
		entries[i] = slices.Clone(append(b, '}'))
	}
	return entries
}

func appendModuleFields(b []byte, p *stacks.Place, named bool) []byte {
	b = jsonfield.Flag(b, "exact", p.Exact)
	b = jsonfield.Flag(b, "guess", p.Guess)
	b = jsonfield.String(b, "module", p.Module)
	if !named {
		// With this the frame can be named later, where the debug files are.
		b = jsonfield.String(b, "build_id", string(p.BuildID))
	}
	switch {
	case p.HasELFAddr:
		b = jsonfield.Address(b, "elf_address", p.ELFAddr)
	case p.HasFileOffset:
		b = jsonfield.Address(b, "file_offset", p.FileOffset)
	}
	return b
}

func appendSourceFields(b []byte, f *stacks.Frame) []byte {
	inlined := f.Kind == stacks.Inlined
	b = jsonfield.String(b, "language", f.Language)
	b = jsonfield.String(b, "function", f.Function)
	if f.Linkage != f.Function {
		b = jsonfield.String(b, "linkage", f.Linkage)
	}
	if f.HasOffset() && !inlined {
		b = jsonfield.Uint(b, "offset", f.Offset)
	}
	b = jsonfield.String(b, "file", f.File)
	b = jsonfield.Int(b, "line", int64(f.Line))
	b = jsonfield.Int(b, "column", int64(f.Column))
	b = jsonfield.Int(b, "start_line", int64(f.StartLine))
	b = jsonfield.Flag(b, "tail_call", f.Kind == stacks.TailCall)
	return jsonfield.Flag(b, "inlined", inlined)
}
