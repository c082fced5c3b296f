package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/unspool/internal/testbins"
)

// frameComment marks a line that is on the stack, with its function or "-" for a
// signal trampoline.
var frameComment = regexp.MustCompile(`/\* frame: (\S+)( inlined)? \*/`)

// sourceFrames pairs the addresses with the lines that are marked in the source.
func sourceFrames(source string, pcs []uint64) (frames []testbins.Frame) {
	exact := true
	for i, line := range strings.Split(string(must(os.ReadFile(filepath.Join("src", source)))), "\n") {
		m := frameComment.FindStringSubmatch(line)
		if m == nil {
			continue
		}
		f := testbins.Frame{PC: pcs[0], Exact: exact, Function: m[1], File: "/src/" + source, Line: i + 1, Inlined: m[2] != ""}
		if f.Function == "-" {
			f = testbins.Frame{PC: f.PC, Exact: true}
		}
		frames = append(frames, f)
		if !f.Inlined {
			pcs = pcs[1:]
			exact = f.Function == "" // after a trampoline comes the interrupted instruction
		}
	}
	if len(pcs) != 1 {
		log.Fatalf("%s: %d addresses are left for _start", source, len(pcs))
	}
	return append(frames, testbins.Frame{PC: pcs[0], Function: "_start"})
}

// confirm has llvm-symbolizer check that the compiler kept to the marked lines.
func (p *program) confirm(f testbins.Fixture) {
	var want string
	for _, frame := range f.Frames {
		if frame.File == "" {
			continue
		}
		want += fmt.Sprintf("%s\n%s:%d\n", frame.Function, frame.File, frame.Line)
		if frame.Inlined {
			continue
		}
		addr := frame.PC - f.Bias
		if !frame.Exact {
			addr--
		}
		got := run(p.dir, "llvm-symbolizer-19", "--output-style=GNU", "-e", p.name, fmt.Sprintf("%#x", addr))
		if string(got) != want {
			log.Fatalf("%v %s: llvm-symbolizer has\n%swhere the source has\n%s", p.target.Arch, p.name, got, want)
		}
		want = ""
	}
}
