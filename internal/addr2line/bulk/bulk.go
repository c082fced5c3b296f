// Package bulk is a way into package symbol for a caller that has many addresses
// in one file, and holds it open for all of them.
//
// A Symbolizer pins the file for each lookup, and goroutines would contend for the
// count of pins. Package symbol cannot export a lookup in an open file without
// making it API, so it leaves one here.
package bulk

import (
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/sourceline"
)

// Demangling says which names of an answer are demangled.
type Demangling uint8

// The kinds of Demangling.
const (
	NoName Demangling = iota
	InnermostName
	EveryName
)

// Append is Symbolizer.AppendELF with no cache. Package symbol sets it.
var Append func(dst []sourceline.Location, o *objfile.OpenModule, addr uint64, names Demangling) ([]sourceline.Location, error)
