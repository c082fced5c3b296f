package symbolize

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/symbol"
)

// An annotator adds names to the lines of one log. Each kind of line has a file, with
// a reader for it and with what that must remember from one line to the next.
type annotator struct {
	ctx   context.Context
	files *finder

	glibc  glibcState
	markup markupState
	kernel kernelState

	locations []symbol.Location // reused from one address to the next
}

func newAnnotator(ctx context.Context, files *finder) *annotator {
	return &annotator{ctx: ctx, files: files}
}

// A mention is the part of a line that stands for an address.
type mention struct {
	start, end int
	// rewritten, if it is set, is shown in place of that part.
	rewritten string
	// locations is nil if nothing is known. It is valid until the next lookup.
	locations []symbol.Location
	// variable is the name, with its offset, of an address that is not in code.
	variable string
	// isFrame says that the mention is a frame of a backtrace, and that what stands
	// before start is the prefix of the log.
	isFrame bool
}

// appendLine appends a line, which has no end, with names. Lines that it adds are
// parted by ending.
func (a *annotator) appendLine(dst, line []byte, ending string) []byte {
	a.markup.watch(line)
	if m, ok := a.readRegisterLine(line); ok {
		return m.appendNames(append(dst, line...), ", ")
	}
	copied := 0 // the line is in dst up to here
	floor := 0  // and no further mention starts before here
	for i := 0; i < len(line); i++ {
		var m mention
		var ok bool
		switch line[i] {
		case '[':
			m, ok = a.readGlibc(line, floor, i)
			if !ok {
				m, ok = a.readKernel(line, floor, i)
			}
		case '+':
			m, ok = a.readSanitizer(line, floor, i)
		case '{':
			m, ok = a.readMarkup(line, i)
		default:
			continue
		}
		if !ok {
			continue
		}
		isFirst := floor == 0
		floor, i = m.end, m.end-1
		if m.saysNothing() || (m.rewritten == "" && hasNames(line[m.end:])) {
			continue
		}
		dst = m.appendText(dst, line[:m.end], copied)
		copied = m.end

		// Only a frame that has a line to itself can be given more of them.
		separator := ", "
		if m.isFrame && isFirst && len(bytes.TrimSpace(line[m.end:])) == 0 {
			prefix := bytes.TrimPrefix(line[:m.start], []byte(byteOrderMark))
			separator = ending + string(prefix) + "    "
		}
		dst = m.appendNames(dst, separator)
	}
	return append(dst, line[copied:]...)
}

const byteOrderMark = "\ufeff"

// hasNames reports whether the rest of a line is that of a log which has been here before.
func hasNames(rest []byte) bool { return bytes.HasPrefix(rest, []byte(" in ")) }

func (m *mention) saysNothing() bool {
	return m.rewritten == "" && m.variable == "" && m.locations == nil
}

// appendText appends line from copied on. The line ends where the mention does.
func (m *mention) appendText(dst, line []byte, copied int) []byte {
	if m.rewritten == "" {
		return append(dst, line[copied:]...)
	}
	dst = append(dst, line[copied:m.start]...)
	return append(dst, textio.Clean(m.rewritten)...)
}

// appendNames appends the innermost function, and after each separator one that it
// was inlined in.
func (m *mention) appendNames(dst []byte, separator string) []byte {
	if m.variable != "" {
		return append(append(dst, " in "...), textio.Clean(m.variable)...)
	}
	for i, l := range m.locations {
		if i > 0 {
			dst = append(dst, separator...)
			dst = append(dst, "inlined"...)
		}
		dst = append(dst, " in "...)
		dst = append(dst, textio.Clean(cmp.Or(l.Function, "??"))...)
		if l.File == "" {
			continue
		}
		dst = append(dst, " at "...)
		dst = append(dst, textio.Clean(l.File)...)
		if l.Line != 0 {
			dst = strconv.AppendInt(append(dst, ':'), int64(l.Line), 10)
		}
	}
	return dst
}

// lookUp returns the locations of an ELF address of a usable file, or nil.
func (a *annotator) lookUp(f *file, addr uint64) []symbol.Location {
	var err error
	a.locations, err = a.files.symbolizer.AppendELF(a.locations[:0], f.module, addr)
	a.files.warn(f.name, err)
	if !isKnown(a.locations) {
		return nil
	}
	return a.locations
}

// variableAt returns the name of the data at an ELF address, or "".
func (a *annotator) variableAt(f *file, addr uint64) (name string) {
	err := f.use(func(o *objfile.OpenModule) {
		variable, ok := symtab.VariableAt(o, addr)
		if !ok {
			return
		}
		name = a.demangle(variable.Name)
		if addr != variable.Start {
			name = fmt.Sprintf("%s+%#x", name, addr-variable.Start)
		}
	})
	a.files.warn(f.name, err)
	return name
}

func (a *annotator) demangle(name string) string {
	switch a.files.opts.Names {
	case symbol.Mangled:
		return name
	case symbol.Short:
		return demangle.Demangle(name, demangle.Short)
	default:
		return demangle.Demangle(name, demangle.Full)
	}
}
