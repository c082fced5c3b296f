package textio

import (
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean returns s as valid UTF-8 that stays on one line and cannot steer a
// terminal: control characters and invalid bytes are spelled \xNN or \uNNNN.
// It does not allocate if s is clean already.
func Clean(s string) string {
	i := 0
	for ; i+8 <= len(s); i += 8 { // eight printable ASCII bytes at a time
		w := binary.LittleEndian.Uint64([]byte(s[i : i+8]))
		if (w|(w+0x0101010101010101)|(w-0x2020202020202020))&0x8080808080808080 != 0 {
			break
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] <= '~' {
		i++
	}
	if i == len(s) || utf8.ValidString(s[i:]) && !strings.ContainsFunc(s[i:], steersTerminal) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case n == 1 && (r == utf8.RuneError || steersTerminal(r)):
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case steersTerminal(r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}

// steersTerminal reports whether r moves the cursor or reorders the text around it.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r)
}
