package llvm

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/symbol"
)

// appendText appends an answer in the style of LLVM or of GNU. Names are escaped: a
// line break in one would put the client out of step for good.
func (o *Options) appendText(b []byte, a *answer) []byte {
	if o.addresses && a.hasAddr {
		b = fmt.Appendf(b, "%#x%s", a.addr, o.separator(": "))
	}
	switch a.command {
	case commandCode:
		for i := range a.locations {
			if i > 0 && o.pretty {
				b = append(b, " (inlined by) "...)
			}
			b = o.appendLocation(b, &a.locations[i])
		}
	case commandData:
		// The last line would say where the variable is declared.
		v := a.variable
		b = fmt.Appendf(b, "%s\n%d %d\n??:?\n", orUnknown(v.Name), v.Start, v.End-v.Start)
	case commandFrame:
		b = append(b, "??\n"...)
	}
	if o.style == styleLLVM {
		b = append(b, '\n')
	}
	return b
}

func (o *Options) appendLocation(b []byte, l *symbol.Location) []byte {
	if o.functions {
		b = append(b, orUnknown(l.Function)...)
		b = append(b, o.separator(" at ")...)
	}
	b = fmt.Appendf(b, "%s:%d", orUnknown(o.fileName(l)), l.Line)
	if o.style == styleLLVM {
		b = fmt.Appendf(b, ":%d", l.Column)
	} else if l.Discriminator != 0 {
		b = fmt.Appendf(b, " (discriminator %d)", l.Discriminator)
	}
	return append(b, '\n')
}

// separator returns what stands between two parts of an answer.
func (o *Options) separator(pretty string) string {
	if o.pretty {
		return pretty
	}
	return "\n"
}

func (o *Options) fileName(l *symbol.Location) string {
	if o.baseNames && l.File != "" {
		return path.Base(l.File)
	}
	return l.File
}

func orUnknown(name string) string { return textio.Clean(cmp.Or(name, "??")) }

// appendJSON appends an answer as one object, with LLVM's keys in LLVM's order.
func (o *Options) appendJSON(b []byte, a *answer) []byte {
	b = append(b, '{')
	if a.hasAddr {
		b = fmt.Appendf(b, `"Address":"%#x",`, a.addr)
	}
	switch {
	case a.err != nil:
		message := a.err.Error()
		if errors.Is(a.err, errRequest) {
			message += ": " + a.text
		}
		b = textio.AppendJSONString(append(b, `"Error":{"Message":`...), message)
		b = append(b, "},"...)
	case a.command == commandData:
		v := a.variable
		b = textio.AppendJSONString(append(b, `"Data":{"Name":`...), v.Name)
		b = fmt.Appendf(b, `,"Size":"%#x","Start":"%#x"},`, v.End-v.Start, v.Start)
	case a.command == commandFrame:
		b = append(b, `"Frame":[],`...)
	}
	b = textio.AppendJSONString(append(b, `"ModuleName":`...), cmp.Or(a.file.Path, string(a.file.BuildID)))
	if a.err == nil && a.command == commandCode {
		b = append(b, `,"Symbol":[`...)
		for i := range a.locations {
			b = append(o.appendJSONLocation(b, &a.locations[i], a.addr-o.adjustment), ',')
		}
		b[len(b)-1] = ']' // in place of the last comma
	}
	return append(b, '}')
}

// appendJSONLocation leaves StartFileName empty, as the library does not keep it.
func (o *Options) appendJSONLocation(b []byte, l *symbol.Location, addr uint64) []byte {
	function, start := "", ""
	if o.functions {
		function = l.Function
	}
	if l.Function != "" && !l.Inlined {
		start = fmt.Sprintf("%#x", addr-l.Offset)
	}
	b = fmt.Appendf(b, `{"Column":%d,"Discriminator":%d,"FileName":`, l.Column, l.Discriminator)
	b = textio.AppendJSONString(b, o.fileName(l))
	b = textio.AppendJSONString(append(b, `,"FunctionName":`...), function)
	return fmt.Appendf(b, `,"Line":%d,"StartAddress":"%s","StartFileName":"","StartLine":%d}`, l.Line, start, l.StartLine)
}
