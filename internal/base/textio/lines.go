package textio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
)

// MaxLine is the usual limit on the length of a line, in bytes.
const MaxLine = 1 << 20

// A Line is one line of text.
type Line struct {
	Text       []byte // trimmed of white space; valid until the next Line
	Number     int    // from 1
	Unfinished bool   // the input ended before the newline
}

// Lines yields the lines of r that are not blank. It drops a UTF-8 byte order
// mark, and takes LF, CRLF and CR. A line of more than limit bytes is an error,
// and an error ends the sequence.
func Lines(r io.Reader, limit int) iter.Seq2[Line, error] { return lines(r, limit, false) }

// AllLines is like Lines, but yields the blank lines too.
func AllLines(r io.Reader, limit int) iter.Seq2[Line, error] { return lines(r, limit, true) }

func lines(r io.Reader, limit int, keepBlank bool) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		s := bufio.NewScanner(r)
		s.Buffer(make([]byte, min(limit, 32<<10)), limit)
		s.Split(splitKeepingNewline)
		var line Line
		for s.Scan() {
			raw := s.Bytes()
			line.Number++
			if line.Number == 1 {
				if hasUTF16ByteOrderMark(raw) {
					yield(line, errors.New("the text is UTF-16: save it as UTF-8"))
					return
				}
				raw = bytes.TrimPrefix(raw, []byte("\ufeff"))
			}
			line.Text = bytes.TrimSpace(raw)
			if len(raw) == 0 || (len(line.Text) == 0 && !keepBlank) {
				continue
			}
			last := raw[len(raw)-1]
			line.Unfinished = last != '\n' && last != '\r'
			if !yield(line, nil) {
				return
			}
		}
		if err := s.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{}, fmt.Errorf("line %d is longer than the limit of %d bytes", line.Number+1, limit))
		} else if err != nil {
			yield(Line{}, err)
		}
	}
}

func hasUTF16ByteOrderMark(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}

// splitKeepingNewline is a bufio.SplitFunc. Unlike bufio.ScanLines it keeps the
// line's ending, so that the lack of one shows, and takes a CR alone for one.
func splitKeepingNewline(data []byte, atEOF bool) (int, []byte, error) {
	// Look nearby first, or each of many short lines would cost the whole buffer.
	for reach := 4096; ; reach *= 2 {
		near := data[:min(len(data), reach)]
		if i := bytes.IndexByte(near, '\n'); i >= 0 {
			return i + 1, data[:i+1], nil
		}
		// With no LF in sight, a CR alone ends a line. The last byte may be half a CRLF.
		if i := bytes.IndexByte(near, '\r'); i >= 0 && i < len(near)-1 {
			return i + 1, data[:i+1], nil
		}
		if len(near) == len(data) {
			break
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
