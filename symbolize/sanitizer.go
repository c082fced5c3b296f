package symbolize

import (
	"bytes"
	"regexp"
)

// maxBuildIDDigits is twice the limit on a build ID.
const maxBuildIDDigits = 128

var (
	// frameNumber ends the text before a frame's address in its module. ThreadSanitizer
	// writes "<null> <null>" where the others have the process address.
	frameNumber = regexp.MustCompile(`#\d+ +(0x[[:xdigit:]]+|<null> <null>) +$`)
	// lineNumber ends that text if the frame was named as the program ran.
	lineNumber = regexp.MustCompile(`:\d+ $`)
)

// readSanitizer reads an address as the sanitizers write it, given its plus sign:
//
//	#0 0x55de0769ea77  (/bin/prog+0x10ba77) (BuildId: bbfb6010ae26...)
//
// The number is an ELF address. That of a caller has been moved into its call already.
func (a *annotator) readSanitizer(line []byte, floor, plus int) (m mention, ok bool) {
	s := scanner{line: line, pos: plus}
	s.expect("+0x")
	addr := s.hex()
	s.expect(")")
	isGlibcs := s.skip("[0x") || s.skip(" [0x")
	if s.failed || isGlibcs {
		return m, false
	}
	m.start, m.end = openingBracket(line, floor, plus), s.pos
	if m.start < 0 || m.start+1 == plus {
		return mention{start: plus, end: m.end}, true
	}
	name := string(line[m.start+1 : plus])

	s.expect(" (BuildId: ")
	id := parseBuildID(string(s.digits(maxBuildIDDigits)))
	s.expect(")")
	if s.failed {
		id = ""
	} else {
		m.end = s.pos
	}

	const longestLead = 48
	leadStart := max(floor, m.start-longestLead)
	lead := line[leadStart:m.start]
	if lineNumber.Match(lead) {
		return m, true
	}
	if number := frameNumber.FindIndex(lead); number != nil {
		m.start, m.isFrame = leadStart+number[0], true
	}

	var f *file
	if id != "" {
		f = a.files.withBuildID(name, id)
	} else {
		f = a.files.named(name)
	}
	// Other programs write "(name+0x10)" too, and mean no file by it.
	isSanitizers := m.isFrame || bytes.Contains(line[floor:m.start], []byte("Sanitizer: "))
	if f == nil && isSanitizers {
		f = a.files.namedLoosely(name)
	}
	if f == nil || !a.files.usable(a.ctx, f) {
		return m, true
	}
	m.locations = a.lookUp(f, addr)
	if m.locations == nil {
		m.variable = a.variableAt(f, addr)
	}
	return m, true
}
