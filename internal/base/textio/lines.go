// Package textio reads line-based files as people and tools really write them,
// and makes names from the input safe to print.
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

// A Line is one line that is not blank.
type Line struct {
	Text       []byte // trimmed of white space; valid until the next Line
	Number     int    // from 1
	Unfinished bool   // the input ended before the newline
}

// Lines yields the lines of r that are not blank. It drops a UTF-8 byte order
// mark, and takes LF, CRLF and CR. A line of more than limit bytes is an error,
// and an error ends the sequence.
func Lines(r io.Reader, limit int) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		s := bufio.NewScanner(r)
		s.Buffer(make([]byte, min(limit, 32<<10)), limit)
		s.Split(splitKeepingNewline)
		var line Line
		for s.Scan() {
			raw := s.Bytes()
			if line.Number++; line.Number == 1 {
				if bytes.HasPrefix(raw, []byte("\xff\xfe")) || bytes.HasPrefix(raw, []byte("\xfe\xff")) {
					yield(line, errors.New("the text is UTF-16: save it as UTF-8"))
					return
				}
				raw = bytes.TrimPrefix(raw, []byte("\ufeff"))
			}
			line.Text, line.Unfinished = bytes.TrimSpace(raw), !bytes.HasSuffix(raw, []byte("\n")) && !bytes.HasSuffix(raw, []byte("\r"))
			if len(line.Text) > 0 && !yield(line, nil) {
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

// Field splits off the first field of s, which ends at a space or tab. Neither
// result starts with one.
func Field(s []byte) (field, rest []byte) {
	s = skipBlanks(s)
	for i, c := range s {
		if c == ' ' || c == '\t' {
			return s[:i], skipBlanks(s[i:])
		}
	}
	return s, nil
}

func skipBlanks(s []byte) []byte {
	for len(s) > 0 && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	return s
}

// ParseHex parses a 64-bit hexadecimal number, with or without 0x, in either case.
func ParseHex(s []byte) (v uint64, ok bool) {
	if len(s) > 2 && s[0] == '0' && s[1]|0x20 == 'x' {
		s = s[2:]
	}
	// Digits and letters come at random, so nothing branches on which it is.
	var faults uint64
	for _, c := range s {
		digit := uint64(hexDigits[c])
		faults |= digit>>4 | v>>60
		v = v<<4 | digit
	}
	if faults != 0 || len(s) == 0 {
		return 0, false
	}
	return v, true
}

// hexDigits has the value of each digit, and 0xff for any other byte.
var hexDigits = func() (values [256]byte) {
	for c := range values {
		values[c] = 0xff
	}
	for i := range byte(16) {
		values["0123456789abcdef"[i]], values["0123456789ABCDEF"[i]] = i, i
	}
	return values
}()
