package symbolize

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
)

const (
	// maxLine is the longest line that is searched. A longer one is copied as it comes.
	maxLine = 1 << 20
	// chunkSize is how much is read, or gathered for writing, at a time.
	chunkSize = 64 << 10
)

// Log copies text from r to w, and adds function, file and line after each address
// that one of these wrote, behind any prefix:
//
//	./prog(+0x2dcb)[0x55d0c8a04dcb]                       glibc's backtrace_symbols
//	#0 0x55de0769ea77  (/bin/prog+0x10ba77)               a sanitizer
//	{{{bt:0:0x55de0769ea77}}}                             symbolizer markup
//	segfault at 0 ip ... in prog[152e,5648ca145000+1000]  the kernel
//
// All else is copied byte for byte, line ends included. Each line is written before
// more input is waited for, and memory is bounded, so r may be a log that is followed.
//
// An address that cannot be named is left as it is, and is no error. Ctx bounds
// fetching, and is checked before each read.
func Log(ctx context.Context, w io.Writer, r io.Reader, opts *Options) error {
	files, err := newFinder(opts)
	if err != nil {
		return err
	}
	defer files.close()
	return copyLog(ctx, w, r, files)
}

func copyLog(ctx context.Context, w io.Writer, r io.Reader, files *finder) error {
	c := logCopier{w: w, names: newAnnotator(ctx, files), ending: "\n"}
	for ctx.Err() == nil {
		c.pending = slices.Grow(c.pending, max(len(c.pending), c.readSize()))
		searched := len(c.pending)
		n, readErr := r.Read(c.pending[searched:cap(c.pending)])
		c.pending = c.pending[:searched+n]
		if err := c.copyLines(searched, readErr != nil); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			files.warnOfUnusedExecutable()
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
	return ctx.Err()
}

// A logCopier cuts its input into lines. A bufio.Scanner would hold back a line that
// ends in CR until the next byte came, and give up at a long one.
type logCopier struct {
	w     io.Writer
	names *annotator

	pending  []byte // read, and not yet copied
	out      []byte // copied, and not yet written
	lines    int    // how many have been copied
	ending   string // of the latest line; added lines get the same
	overlong bool   // the start of the pending line has been copied already
}

// readSize starts small, as most logs are one report.
func (c *logCopier) readSize() int { return min(chunkSize, 1024+64*c.lines) }

var errUTF16 = errors.New("the text is UTF-16: save it as UTF-8")

// copyLines writes the whole lines that are pending, or at the end of the input all
// that is. The first searched bytes are known to hold no line end.
func (c *logCopier) copyLines(searched int, atEnd bool) error {
	rest := c.pending
	if c.lines == 0 && !c.overlong && isUTF16(rest) {
		return errUTF16
	}
	for len(rest) > 0 {
		length := searched + lineLength(rest[searched:])
		searched = 0
		unfinished := length == len(rest)
		if unfinished && !atEnd && !c.overlong && length <= maxLine {
			break
		}
		ending := c.endingOf(rest[length:])
		if c.overlong || length > maxLine {
			c.out = append(c.out, rest[:length]...)
		} else {
			c.out = c.names.appendLine(c.out, rest[:length], c.ending)
		}
		c.out = append(c.out, ending...)
		c.overlong = unfinished
		c.lines++
		rest = rest[length+len(ending):]
		if len(c.out) >= chunkSize {
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	if len(rest) < len(c.pending) {
		c.pending = append(c.pending[:0], rest...)
	}
	return c.flush()
}

func isUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}

// lineLength returns the position of the first CR or LF, or else the length of text.
func lineLength(text []byte) int {
	for i, b := range text {
		if b == '\n' || b == '\r' {
			return i
		}
	}
	return len(text)
}

// endingOf returns the line end that text starts with, and notes it for added lines.
func (c *logCopier) endingOf(text []byte) string {
	// A terminal makes two CRs of a program's CRLF.
	for _, ending := range []string{"\n", "\r\n", "\r\r\n", "\r"} {
		if !bytes.HasPrefix(text, []byte(ending)) {
			continue
		}
		// A CR that is the last byte so far may be half of a CRLF.
		if len(text) > 1 || ending != "\r" || c.ending == "\n" {
			c.ending = ending
		}
		return ending
	}
	return ""
}

func (c *logCopier) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.w.Write(c.out)
	c.out = c.out[:0]
	return err
}
