package goroutines

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// unreadable stands for a value that the capture does not hold.
const unreadable = "(its value cannot be read)"

// describeValue returns the interface value at addr as printpanicval prints it: a
// basic value as itself, with its type if that has a name, and any other by its address.
func (h *heap) describeValue(addr uint64) string {
	var value [2 * wordSize]byte
	if _, err := h.mem.ReadMemory(value[:], addr); err != nil {
		return unreadable
	}
	typ, data := le.Uint64(value[:]), le.Uint64(value[wordSize:])
	if typ == 0 {
		return "nil"
	}
	var descriptor [typeName + 4]byte
	if !h.read(descriptor[:], typ) {
		return unreadable
	}
	const kindMask = 31 // older releases keep flags above it
	kind := reflect.Kind(descriptor[typeKind] & kindMask)
	name := h.nameOfType(typ, descriptor[:])
	isBasic := (reflect.Bool <= kind && kind <= reflect.Complex128) || kind == reflect.String
	if !isBasic {
		return fmt.Sprintf("(%s) %#x", name, data)
	}
	text, ok := h.basicValue(kind, le.Uint64(descriptor[typeSize:]), data)
	switch {
	case !ok:
		return unreadable
	case name == kind.String() || name == unknownType:
		return text
	case kind == reflect.String:
		return name + `("` + text + `")`
	case kind >= reflect.Complex64:
		return name + text // it has its own brackets
	}
	return name + "(" + text + ")"
}

// basicValue returns the string, bool or number of that size at addr.
func (h *heap) basicValue(kind reflect.Kind, size, addr uint64) (string, bool) {
	var value [2 * wordSize]byte
	if size == 0 || size > uint64(len(value)) || !h.read(value[:size], addr) {
		return "", false
	}
	low, high := le.Uint64(value[:]), le.Uint64(value[wordSize:])
	switch kind {
	case reflect.String:
		text, ok := h.text(low, min(high, maxText))
		if high > maxText {
			text += "..."
		}
		return text, ok
	case reflect.Bool:
		return strconv.FormatBool(low != 0), true
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		unused := 64 - 8*min(size, wordSize)
		return strconv.FormatInt(int64(low<<unused)>>unused, 10), true
	case reflect.Float32:
		return fmt.Sprint(math.Float32frombits(uint32(low))), true
	case reflect.Float64:
		return fmt.Sprint(math.Float64frombits(low)), true
	case reflect.Complex64:
		return fmt.Sprint(complex(math.Float32frombits(uint32(low)), math.Float32frombits(uint32(low>>32)))), true
	case reflect.Complex128:
		return fmt.Sprint(complex(math.Float64frombits(low), math.Float64frombits(high))), true
	}
	return strconv.FormatUint(low, 10), true
}

// unknownType is the name of a type that a plug-in or package reflect has made.
const unknownType = "?"

// nameOfType returns the name in the descriptor at typ. That is an offset from the
// start of the program's types, which firstmoduledata has.
func (h *heap) nameOfType(typ uint64, descriptor []byte) string {
	const maxName = 1 << 10
	for _, module := range h.variablesOf("runtime.resolveNameOff") {
		types, end := h.constantWord(module+h.module.types), h.constantWord(module+h.module.etypes)
		addr := types + uint64(le.Uint32(descriptor[typeName:]))
		if types == 0 || typ < types || typ >= end || addr >= end {
			continue
		}
		// A name is a byte of flags, its length as a varint, and its bytes.
		var header [3]byte
		if !h.read(header[:], addr) {
			continue
		}
		length, lengthSize := binary.Uvarint(header[1:])
		if lengthSize <= 0 || length == 0 || length > maxName {
			continue
		}
		name, ok := h.text(addr+1+uint64(lengthSize), length)
		if !ok {
			continue
		}
		if descriptor[typeFlags]&flagExtraStar != 0 {
			return name[1:]
		}
		return name
	}
	return unknownType
}
