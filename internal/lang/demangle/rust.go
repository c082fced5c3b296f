package demangle

import (
	"bytes"
	"strconv"
	"strings"
)

// isRust reports whether a mangled name is Rust's. The v0 scheme starts with "_R".
// The legacy scheme looks like C++, but its last part is a hash: "17h" and 16 digits.
func isRust(mangled string) bool {
	mangled = TrimClone(mangled)
	if strings.HasPrefix(mangled, "_R") {
		return true
	}
	hashAt := len(mangled) - len("17h0123456789abcdefE")
	return hashAt > 0 && strings.HasPrefix(mangled[hashAt:], "17h")
}

// padUnderscores adds a "_" to each part of a legacy Rust name that starts with
// one. The demangler drops it as a separator, which only the newer scheme has.
func padUnderscores(mangled string) string {
	rest, legacy := strings.CutPrefix(mangled, "_ZN")
	if !legacy || !isRust(mangled) {
		return mangled
	}
	padded := []byte("_ZN")
	for !strings.HasPrefix(rest, "E") {
		// Each part is its length in decimal, and then that many bytes.
		afterLength := strings.TrimLeft(rest, "0123456789")
		length, err := strconv.Atoi(rest[:len(rest)-len(afterLength)])
		if err != nil || length > len(afterLength) {
			return mangled
		}
		part := afterLength[:length]
		rest = afterLength[length:]
		if strings.HasPrefix(part, "_") {
			part = "_" + part
		}
		padded = strconv.AppendInt(padded, int64(len(part)), 10)
		padded = append(padded, part...)
	}
	return string(padded) + rest
}

// dropGenericArguments shortens a demangled Rust path, such as "mem::drop::<T>".
func dropGenericArguments(path string) string {
	var short []byte
	depth := 0 // of the angle brackets inside arguments
	for i := range len(path) {
		switch c := path[i]; {
		case c == '<' && depth > 0:
			depth++
		case c == '<' && opensGenericArguments(path, i):
			short = bytes.TrimSuffix(short, []byte("::"))
			depth = 1
		case c == '>' && depth > 0 && path[i-1] != '-': // "->" closes nothing
			depth--
		case depth == 0:
			short = append(short, c)
		}
	}
	return string(short)
}

// opensGenericArguments reports whether the "<" at path[i] does. Those of
// "<T as Trait>::f" and "num::<impl Trait for T>::f" are part of the path.
func opensGenericArguments(path string, i int) bool {
	startsType := i == 0 || strings.ContainsRune(" <&([", rune(path[i-1]))
	return !startsType && !strings.HasPrefix(path[i:], "<impl ")
}
