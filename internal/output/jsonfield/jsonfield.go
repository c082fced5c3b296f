// Package jsonfield appends the members of a JSON object to a byte slice, each
// with a comma before it.
//
// The output formats use it in place of encoding/json, which would cost a
// hundred times the unwinding, and would let through characters that steer a
// terminal.
package jsonfield

import (
	"strconv"

	"example.com/unspool/internal/base/textio"
)

// Key appends the start of a member. The key must need no escaping.
func Key(b []byte, key string) []byte {
	b = append(b, ',', '"')
	b = append(b, key...)
	return append(b, '"', ':')
}

// Int appends a number unless it is zero, which means unknown.
func Int(b []byte, key string, v int64) []byte {
	if v == 0 {
		return b
	}
	return strconv.AppendInt(Key(b, key), v, 10)
}

// Uint appends a number, even zero.
func Uint(b []byte, key string, v uint64) []byte {
	return strconv.AppendUint(Key(b, key), v, 10)
}

// Address appends a string of hexadecimal digits, because many readers of JSON
// round a number of more than 53 bits.
func Address(b []byte, key string, v uint64) []byte {
	b = append(Key(b, key), `"0x`...)
	b = strconv.AppendUint(b, v, 16)
	return append(b, '"')
}

// String appends a string unless it is empty, which means unknown.
func String(b []byte, key, v string) []byte {
	if v == "" {
		return b
	}
	return textio.AppendJSONString(Key(b, key), v)
}

// Flag appends true, and nothing for false.
func Flag(b []byte, key string, v bool) []byte {
	if !v {
		return b
	}
	return append(Key(b, key), "true"...)
}
