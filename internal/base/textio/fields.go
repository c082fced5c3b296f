package textio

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
	if len(s) > 2 && s[0] == '0' && (s[1] == 'x' || s[1] == 'X') {
		s = s[2:]
	}
	// Digits and letters come at random, so nothing branches on which it is.
	var faults uint64
	for _, c := range s {
		digit := uint64(hexDigits[c])
		faults |= digit >> 4 // it is not a digit
		faults |= v >> 60    // the number is about to overflow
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
		values["0123456789abcdef"[i]] = i
		values["0123456789ABCDEF"[i]] = i
	}
	return values
}()
