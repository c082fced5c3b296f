package jit

import (
	"bytes"
	"fmt"
	"io"

	"example.com/unspool/internal/base/textio"
)

const (
	// keptOfLine leaves room for a CRLF within textio.MaxLine.
	keptOfLine = textio.MaxLine - 2
	// maxCut bounds what is dropped from one line. Past it the line is let through,
	// and so is refused.
	maxCut = 256 << 20
)

var errLineCut = fmt.Errorf("a line is longer than the limit of %d bytes, so its name is cut short", textio.MaxLine)

// A lineCutter drops the end of each line that is too long. V8 names a regular
// expression by its whole text, and that must not cost the lines that follow: they
// may give other names to addresses that were listed before.
type lineCutter struct {
	r      io.Reader
	length int // of the current line so far, with what was dropped
	hasCut bool
}

func (c *lineCutter) Read(p []byte) (int, error) {
	// Within so few bytes, only the first line can be too long.
	p = p[:min(len(p), keptOfLine)]
	for {
		n, err := c.r.Read(p)
		kept := c.cut(p[:n])
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}

// cut edits the next bytes of the text in place, and returns how many are left.
func (c *lineCutter) cut(text []byte) int {
	const lineEnds = "\r\n"
	end := bytes.IndexAny(text, lineEnds)
	if end < 0 {
		end = len(text)
	}
	room := max(keptOfLine-c.length, 0)
	isTooLong := end > room && c.length < maxCut

	if end == len(text) {
		c.length += len(text)
	} else {
		c.length = len(text) - 1 - bytes.LastIndexAny(text, lineEnds)
	}
	if !isTooLong {
		return len(text)
	}
	c.hasCut = true
	return room + copy(text[room:], text[end:])
}
