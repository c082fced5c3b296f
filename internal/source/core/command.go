package core

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
)

// commandOf returns the process's command line. The core's note has only 79 bytes of
// it, with the bounds of the arguments lost, so it is read from the main stack if it can be.
func commandOf(core *corefile.File) []string {
	// The first size is enough for all but a huge list of arguments.
	for _, size := range []uint64{8 << 10, 2 << 20} {
		if argv := findArgv(wordsBelow(core, core.Aux.Random, size), core.Aux); argv != nil {
			return readArguments(core, argv)
		}
	}
	const maxNoted = 79
	args := strings.Fields(core.Arguments)
	if len(core.Arguments) >= maxNoted {
		args = append(args, "...")
	}
	return args
}

// wordsBelow returns up to size bytes of the segment that holds addr, which end there.
func wordsBelow(core *corefile.File, addr, size uint64) []uint64 {
	segment, ok := core.Segment(addr)
	end := addr &^ 7
	if !ok || end < segment.Start {
		return nil
	}
	raw := make([]byte, min(size, end-segment.Start)&^7)
	if _, err := core.ReadMemory(raw, end-uint64(len(raw))); err != nil {
		return nil
	}
	words := make([]uint64, len(raw)/8)
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(raw[8*i:])
	}
	return words
}

// findArgv returns the pointers to the arguments, or nil. A program starts with this on
// its stack, just below the bytes of AT_RANDOM, and with the strings above those:
//
//	argc, argv..., 0, envp..., 0, (tag, value)..., 0, 0
func findArgv(words []uint64, aux corefile.Aux) []uint64 {
	const atRandom, maxTag = 25, 255
	i := len(words) - 2
	for i >= 0 && (words[i] != atRandom || words[i+1] != aux.Random) {
		i--
	}
	for i >= 2 && words[i-2] != 0 && words[i-2] <= maxTag {
		i -= 2
	}
	// All that lies between argc and the auxiliary vector is a pointer or null.
	table := words[:max(i, 0)]
	for at, argc := range slices.Backward(table) {
		if argc == 0 || argc >= uint64(len(table)) {
			continue
		}
		argv := table[at+1:]
		if argc >= uint64(len(argv)) || argv[argc] != 0 {
			return nil
		}
		// A program may have taken out the options that it has parsed, or put in copies.
		isMoved := func(p uint64) bool { return p <= aux.Random || p > aux.ExecName }
		if slices.ContainsFunc(argv[:argc], isMoved) {
			return nil
		}
		return argv[:argc]
	}
	return nil
}

// readArguments reads the strings in the order in which they lie, as getopt reorders argv.
func readArguments(core *corefile.File, argv []uint64) []string {
	first, last := slices.Min(argv), slices.Max(argv)
	text := make([]byte, source.MaxCommandBytes+1)
	n, _ := core.ReadMemory(text, first)
	text = text[:n]
	if lastStart := last - first; lastStart < uint64(n) {
		if length := bytes.IndexByte(text[lastStart:], 0); length >= 0 {
			text = text[:int(lastStart)+length+1]
		}
	}
	return source.SplitCommand(text)
}
