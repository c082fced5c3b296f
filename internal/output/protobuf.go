package output

import "encoding/binary"

// A message is the fields of a protocol buffer, in the wire format.
type message []byte

// number appends an integer field, unless it has the default of zero.
func (m message) number(field int, v uint64) message {
	if v == 0 {
		return m
	}
	const wireVarint = 0
	return binary.AppendUvarint(append(m, byte(field<<3|wireVarint)), v)
}

func (m message) flag(field int, v bool) message {
	if !v {
		return m
	}
	return m.number(field, 1)
}

// bytes appends a string, an embedded message or packed integers. A field's
// number is below 16, so that its tag is one byte.
func (m message) bytes(field int, v []byte) message {
	const wireLength = 2
	return append(binary.AppendUvarint(append(m, byte(field<<3|wireLength)), uint64(len(v))), v...)
}
