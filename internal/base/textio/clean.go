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
	rest := skipPrintableASCII(s)
	if rest == "" {
		return s
	}
	if utf8.ValidString(rest) && !strings.ContainsFunc(rest, steersTerminal) {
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

// skipPrintableASCII returns s from its first byte outside ' ' to '~'. Nearly
// every name has none, and every frame's name is tested, so it takes eight bytes
// at a time.
func skipPrintableASCII(s string) string {
	const eachByte, topBits = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(s); i += 8 {
		word := binary.LittleEndian.Uint64([]byte(s[i : i+8]))
		// A byte that is not ASCII has its top bit set. Adding 1 sets that of DEL,
		// and subtracting a space that of a control character.
		if (word|(word+eachByte)|(word-eachByte*' '))&topBits != 0 {
			break
		}
	}
	for i < len(s) && ' ' <= s[i] && s[i] <= '~' {
		i++
	}
	return s[i:]
}

// steersTerminal reports whether r moves the cursor or reorders the text around it.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r)
}
