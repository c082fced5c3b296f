package textio

import (
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendJSONString appends s to dst as a quoted JSON string (RFC 8259, section
// 7). It also escapes the characters that could steer a terminal, where the
// output is often read. Each byte that is not UTF-8 becomes U+FFFD.
func AppendJSONString(dst []byte, s string) []byte {
	return JSONEscapes{}.AppendString(dst, s)
}

// JSONEscapes chooses what to escape beyond what [AppendJSONString] does.
type JSONEscapes struct {
	// Unprintable escapes every character for which [unicode.IsPrint] is false.
	Unprintable bool
	// InvalidBytes writes each byte that is not UTF-8 as [ByteSurrogates] plus
	// its value, so that a reader can restore a path exactly.
	InvalidBytes bool
}

// ByteSurrogates is the base of the lone surrogates that stand for bytes that are
// not UTF-8, as in Python's PEP 383: U+DC80 is the byte 0x80.
const ByteSurrogates = 0xdc00

// AppendString is [AppendJSONString] with the further escapes of e.
func (e JSONEscapes) AppendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for i, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case ' ' <= r && r <= '~':
			dst = append(dst, byte(r))
		case e.InvalidBytes && startsWithInvalidByte(s[i:]):
			dst = appendUnicodeEscape(dst, ByteSurrogates+rune(s[i]))
		case steersTerminal(r) || (e.Unprintable && !unicode.IsPrint(r)):
			dst = appendUnicodeEscape(dst, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

// startsWithInvalidByte tells a byte that is not UTF-8 from a genuine U+FFFD.
func startsWithInvalidByte(s string) bool {
	r, size := utf8.DecodeRuneInString(s)
	return r == utf8.RuneError && size == 1
}

// appendUnicodeEscape appends r as \uXXXX, or as a surrogate pair of those.
func appendUnicodeEscape(dst []byte, r rune) []byte {
	if r > 0xffff {
		high, low := utf16.EncodeRune(r)
		dst = appendUnicodeEscape(dst, high)
		return appendUnicodeEscape(dst, low)
	}
	const digits = "0123456789abcdef"
	return append(dst, '\\', 'u', digits[r>>12&15], digits[r>>8&15], digits[r>>4&15], digits[r&15])
}
