package symbolize

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"example.com/unspool/module"
)

// maxMarkupMappings bounds the modules, and the mappings, since the last reset.
const maxMarkupMappings = 1 << 16

// markupState is the address space that a log has described in LLVM's symbolizer
// markup (llvm.org/docs/SymbolizerMarkupFormat.html).
type markupState struct {
	modules  map[uint64]module.Ref
	space    *module.Space // Offset is an ELF address, and Name the module's number
	mappings int

	// The format takes an unmarked frame for a return address, but the sanitizers have
	// moved theirs into the call. One byte less is another instruction on arm64, and
	// for the frame that faulted.
	fromSanitizer bool
	announced     bool // a sanitizer has begun a report, and has given no frame yet
}

// watch looks for the heading of a sanitizer's report.
func (s *markupState) watch(line []byte) {
	isHeading := bytes.Contains(line, []byte("Sanitizer")) || bytes.Contains(line, []byte("runtime error: "))
	if isHeading && !bytes.Contains(line, []byte("SUMMARY: ")) {
		s.fromSanitizer, s.announced = true, true
	}
}

// readMarkup reads an element, {{{tag:field:field}}}, given its first brace. Those that
// describe the address space stay in the log, as do any that cannot be named.
func (a *annotator) readMarkup(line []byte, brace int) (m mention, ok bool) {
	const open, closing = "{{{", "}}}"
	rest, ok := bytes.CutPrefix(line[brace:], []byte(open))
	if !ok {
		return m, false
	}
	// No field holds a brace, so the search for the end passes over each byte once.
	length := bytes.IndexAny(rest, "{}")
	if length < 0 || !bytes.HasPrefix(rest[length:], []byte(closing)) {
		return m, false
	}
	m.start, m.end = brace, brace+len(open)+length+len(closing)
	tag, fields, _ := strings.Cut(string(rest[:length]), ":")
	switch tag {
	case "reset":
		a.markup = markupState{fromSanitizer: a.markup.announced, announced: a.markup.announced}
	case "module":
		a.markup.addModule(fields)
	case "mmap":
		a.markup.addMapping(fields)
	case "symbol":
		m.rewritten = a.demangle(fields)
	case "bt":
		a.readMarkupFrame(&m, fields)
	case "pc":
		addr, kind, _ := strings.Cut(fields, ":")
		a.readMarkupAddress(&m, addr, kind)
	case "data":
		a.readMarkupAddress(&m, fields, "data")
	}
	return m, true
}

// addModule reads "NUMBER:NAME:elf:BUILDID".
func (s *markupState) addModule(fields string) {
	numberText, rest, _ := strings.Cut(fields, ":")
	number, err := strconv.ParseUint(numberText, 0, 64)
	nameEnd := strings.LastIndex(rest, ":elf:")
	if err != nil || nameEnd < 0 || len(rest) > maxName || len(s.modules) == maxMarkupMappings {
		return
	}
	if s.modules == nil {
		s.modules = map[uint64]module.Ref{}
	}
	id, _, _ := strings.Cut(rest[nameEnd+len(":elf:"):], ":")
	s.modules[number] = module.Ref{Path: rest[:nameEnd], BuildID: parseBuildID(id)}
}

// addMapping reads "START:SIZE:load:MODULE:FLAGS:ELFADDRESS".
func (s *markupState) addMapping(fields string) {
	parts := strings.SplitN(fields, ":", 7)
	if len(parts) < 6 || parts[2] != "load" || s.mappings == maxMarkupMappings {
		return
	}
	var numbers [4]uint64
	for i, text := range []string{parts[0], parts[1], parts[3], parts[5]} {
		var err error
		numbers[i], err = strconv.ParseUint(text, 0, 64)
		if err != nil {
			return
		}
	}
	start, size, number, elfAddr := numbers[0], numbers[1], numbers[2], numbers[3]
	s.space = s.space.Map(module.Mapping{Start: start, End: start + size, Offset: elfAddr, Name: strconv.FormatUint(number, 10)})
	s.mappings++
}

// readMarkupFrame reads "NUMBER:ADDRESS", which ":ra" or ":pc" may follow.
func (a *annotator) readMarkupFrame(m *mention, fields string) {
	a.markup.announced = false
	number, rest, _ := strings.Cut(fields, ":")
	addr, kind, _ := strings.Cut(rest, ":")
	if kind == "" && !a.markup.fromSanitizer {
		kind = "ra"
	}
	a.readMarkupAddress(m, addr, kind)
	if m.rewritten != "" {
		m.rewritten = "#" + number + " " + m.rewritten
		m.isFrame = true
	}
}

// readMarkupAddress names a process address, whose kind is "ra", "data", or else exact code.
func (a *annotator) readMarkupAddress(m *mention, text, kind string) {
	addr, err := strconv.ParseUint(text, 0, 64)
	if err != nil {
		return
	}
	var intoCall uint64
	if kind == "ra" {
		intoCall = 1
	}
	mapping, _ := a.markup.space.Find(addr - intoCall)
	number, err := strconv.ParseUint(mapping.Name, 10, 64)
	ref, known := a.markup.modules[number]
	if err != nil || !known {
		return
	}
	f := a.files.identified(ref.Path, ref.BuildID)
	if f == nil || !a.files.usable(a.ctx, f) {
		return
	}
	elfAddr := addr - mapping.Start + mapping.Offset
	if kind == "data" {
		m.variable = a.variableAt(f, elfAddr)
	} else {
		m.locations = a.lookUp(f, elfAddr-intoCall)
	}
	if !m.saysNothing() {
		m.rewritten = fmt.Sprintf("%#x (%s+%#x)", addr, ref.Path, elfAddr)
	}
}
