package main

import (
	"cmp"
	"fmt"
	"os"

	"example.com/unspool/internal/output"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

const stackHelp = `Usage: unspool stack [flags] FILE | - | --pid PID

Prints the call stack of each thread or sample of an ELF core, a perf.data
recording, a snapshot or a running process. The kind of FILE is told by its
content, also through gzip, zstd or xz; - is standard input.

Examples:
  unspool stack core
  unspool stack --pid 1234
  unspool stack --format folded perf.data | flamegraph.pl > flame.svg
  unspool stack --format pprof -o cpu.pprof perf.data
`

func runStack(env *environment, args []string) error {
	var (
		in        inputFlags
		to        outputFlags
		unwinding unwindFlags
	)
	flags := newFlags("stack")
	format := newChoice(flags, "format", "the form of the output", "text", "json", "folded", "pprof")
	to.register(flags)
	in.register(flags)
	in.registerNames(flags)
	unwinding.register(flags)
	noSymbols := flags.Bool("no-symbols", false, "print addresses only")
	noLines := flags.Bool("no-lines", false, "print names without lines or inlined calls; DWARF is not read")
	names := newChoice(flags, "names", "C++ and Rust names", "full", "short", "mangled")
	if err := parseFlags(env, flags, stackHelp, args); err != nil {
		return err
	}
	if err := cmp.Or(unwinding.check(flags), in.check(flags)); err != nil {
		return err
	}

	opts := stacks.Options{Unwinder: unwind.New(&unwinding.Options)}
	if !*noSymbols {
		style := []symbol.Names{symbol.Full, symbol.Short, symbol.Mangled}[names.index]
		// The walker keeps the answers, so the symbolizer need not.
		opts.Symbolizer = symbol.New(&symbol.Options{Names: style, NoLines: *noLines, CacheBytes: -1})
	}
	src, err := in.open(env)
	if err != nil {
		return err
	}
	defer src.close()
	opts.Warn, opts.Prepare = src.warn, src.fetch()
	out, err := createOutput(env, to.path, 0o666, in.files(env))
	if err != nil {
		return err
	}
	// Stacks that scroll by show the progress themselves.
	scrolls := isTerminal(out.Writer) && format.String() != "folded"
	if scrolls && format.String() == "pprof" {
		return out.finish(usagef("a pprof profile is binary: give -o FILE"))
	}
	src.showBar = !to.quiet && isTerminal(env.stderr) && !scrolls

	ends, err := printStacks(src, stacks.NewTracer(opts), newStackWriter(format.String(), out), scrolls)
	if err := out.finish(err); err != nil {
		return err
	}
	if !to.quiet {
		fmt.Fprintf(env.stderr, "unspool: %s\n", output.Summary(ends))
	}
	return nil
}

func newStackWriter(format string, out *out) output.Writer {
	switch format {
	case "json":
		return output.NewJSON(out)
	case "folded":
		return output.NewFolded(out)
	case "pprof":
		return output.NewPprof(out)
	}
	return output.NewText(out, wantsColour(out))
}

// wantsColour follows the convention of no-color.org.
func wantsColour(out *out) bool {
	return isTerminal(out.Writer) && os.Getenv("NO_COLOR") == ""
}

// printStacks counts the stacks by how they ended. If the input turns out to
// be damaged, the stacks before the damage are still printed.
func printStacks(src *input, walker *stacks.Tracer, w output.Writer, flushEach bool) (map[unwind.Reason]int, error) {
	ends := map[unwind.Reason]int{}
	for s, err := range src.samples() {
		if err != nil {
			src.clear()
			return ends, cmp.Or(w.Flush(), err)
		}
		stack := walker.Unwind(s)
		ends[stack.End.Reason]++
		if err = w.Write(stack); err == nil && flushEach {
			err = w.Flush()
		}
		if err != nil {
			return ends, err
		}
	}
	return ends, w.Flush()
}
