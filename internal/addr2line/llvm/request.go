package llvm

import (
	"errors"
	"strconv"
	"strings"

	"example.com/unspool/module"
)

// The commands that a request may start with.
const (
	commandCode  = "CODE"
	commandData  = "DATA"
	commandFrame = "FRAME" // for local variables, of which none is ever known here
)

// A request is one line of input.
type request struct {
	text    string
	command string
	file    module.Ref
	addr    uint64
	hasAddr bool
}

var errRequest = errors.New("unable to parse arguments")

// parseRequest reads a request, which names no file if the command line has given one.
func parseRequest(text string, given module.Ref) (request, error) {
	r := request{text: text, command: commandCode, file: given}
	rest := strings.TrimSpace(text)
	word, after, _ := strings.Cut(rest, " ")
	if word == commandCode || word == commandData || word == commandFrame {
		r.command, rest = word, strings.TrimSpace(after)
	}
	if given == (module.Ref{}) {
		r.file, rest = cutFile(rest)
	}
	word, _, _ = strings.Cut(strings.TrimSpace(rest), " ")
	addr, err := strconv.ParseUint(word, 0, 64)
	if err != nil || r.file == (module.Ref{}) {
		return r, errRequest
	}
	r.addr, r.hasAddr = addr, true
	return r, nil
}

// cutFile returns the file that text starts with, and what follows it.
func cutFile(text string) (file module.Ref, rest string) {
	text, isBuildID := strings.CutPrefix(strings.TrimPrefix(text, "FILE:"), "BUILDID:")
	text = strings.TrimSpace(text)
	var name string
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		name, rest, _ = strings.Cut(text[1:], text[:1])
	} else if space := strings.LastIndexByte(text, ' '); space >= 0 {
		// pprof does not quote a path that has spaces.
		name, rest = strings.TrimSpace(text[:space]), text[space:]
	} else {
		name = text
	}
	if isBuildID {
		return module.Ref{BuildID: module.BuildID(strings.ToLower(name))}, rest
	}
	return module.Ref{Path: name}, rest
}
