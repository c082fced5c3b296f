package codeflow

import (
	"example.com/unspool/internal/tables/dwarfcfi"
	"example.com/unspool/machine"
)

// A Coverage says how a table lays its rules over a function. That shows how much
// care went into it, and so how much code must be read before a rule is believed.
// The zero value is for a table that does not tell.
type Coverage struct {
	FuncStart, FuncEnd uint64 // the range of the table's entry
	RowStart, RowEnd   uint64 // the part of it that has the rule in question
	// Resumed says that the table has gone back to an earlier rule, as it does after
	// an epilogue in the middle of a function.
	Resumed bool
}

// CoverageOf returns the Coverage of a row of call frame information.
func CoverageOf(row *dwarfcfi.Row) Coverage {
	return Coverage{row.FuncStart, row.FuncEnd, row.Start, row.End, row.Resumed}
}

func (c *Coverage) hasRow() bool { return c.RowEnd != 0 }

func (c *Coverage) inFunction(addr uint64) bool { return c.FuncStart <= addr && addr < c.FuncEnd }
func (c *Coverage) inRow(addr uint64) bool      { return c.RowStart <= addr && addr < c.RowEnd }

// isOnlyRow reports whether one rule serves for the whole entry.
func (c *Coverage) isOnlyRow() bool {
	return c.hasRow() && c.RowStart == c.FuncStart && c.RowEnd == c.FuncEnd
}

// IsExact reports whether the table is of a kind that follows every instruction of a
// prologue and an epilogue.
func (c *Coverage) IsExact(arch machine.Arch) bool {
	return architectureOf(arch).exactTables && c.grain(true) == fine
}

// A grain is how closely a table follows the code around one rule.
type grain uint8

const (
	// plain is a rule of which the table's layout tells nothing, such as a leaf's.
	plain grain = iota
	// fine is a rule from a table that goes on to describe what comes next. It is
	// believed unless the next few instructions go against it.
	fine
	// openEnded is a rule with a frame that the table never takes down. Either the
	// function does not return, or its epilogues are left out.
	openEnded
	// blanket is a rule with a frame that the table neither builds nor takes down.
	// That is right for a cold part. It is also how the author of an interpreter in
	// assembly describes all of it, with its entries and its helpers.
	blanket
)

// grain classifies the rule that c is about. hasFrame says that the rule differs
// from the one at a function's entry.
func (c *Coverage) grain(hasFrame bool) grain {
	switch {
	case !c.hasRow():
		return plain
	case c.RowEnd < c.FuncEnd, c.Resumed:
		return fine
	case !hasFrame:
		return plain
	case c.isOnlyRow():
		return blanket
	}
	return openEnded
}
