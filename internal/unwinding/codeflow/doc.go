// Package codeflow derives unwind rules from machine code. docs/analysis.md
// introduces it with a worked listing.
//
// It interprets a function abstractly. A [state] says which registers hold the
// CFA plus a constant, and where the return address and each preserved register
// have been put. Propagating states along the control flow gives one for every
// instruction, and a state converts directly to a rule.
//
// What makes it hard is flow that the instructions do not show. A call may never
// return. The cases of a jump table, landing pads and cold parts are entered from
// nowhere in sight, and so are functions when there are no symbols. All of these
// are settled by a [trial]: suppose a state, propagate it, and see whether the
// code confirms it, by returning cleanly or joining settled code, or refutes it,
// by losing a register or the stack's balance. Code for which no state stands
// gets no rule.
//
// Code is analysed a [unit] at a time, on first use. A unit is one function where
// its bounds are known, and otherwise what lies between two targets of calls.
//
// The files, from the outside in:
//
//	codeflow.go, file.go    the Analyzer, and its Source for an ELF file
//	bounds.go, index.go     which unit holds an address
//	nearby.go               an index of less than all the code
//	window.go               what is read around code that has no file
//	unit.go                 a unit's instructions
//	order.go                which states are tried for unreached code, in what order
//	calls.go                whether control goes on after a call
//	callee.go               calls whose callee is not the ABI's: helpers, probes, thunks
//	trial.go, propagate.go  one trial, and what confirms or refutes it
//	value.go, state.go      what is known at an instruction
//	anchor.go               frames at no fixed distance from the CFA
//	step.go                 what an instruction does to that
//	row.go, table.go        states to rules
//
// The states that are tried come from:
//
//	probe.go     a function's entry, if one could begin there
//	shapes.go    the calls and switches of the surrounding function
//	external.go  a jump from another unit
//	infer.go     the epilogue ahead
//	threads.go   the start of a thread
//	switches.go  the other handlers of an interpreter
//	hidden.go    a function that constants run into
//
// walk.go reads a short way ahead for any of these. convention.go and foreign.go serve
// code that does not keep to the ABI, and millicode.go riscv64's shared prologues. check.go,
// coverage.go and lookahead.go hold an unwind table against the code, and survey.go describes
// functions for the doctor. What differs between architectures is in arch.go.
package codeflow
