package main

import (
	"bufio"
	"cmp"
	"fmt"

	"example.com/unspool/capture"
	"example.com/unspool/internal/base/plural"
)

const snapshotHelp = `Usage: unspool snapshot [flags] FILE | - | --pid PID

Saves the registers, stacks and mappings of an ELF core, a minidump, a perf.data
recording or a running process as a snapshot: lines of JSON, far smaller than a
core, that 'unspool stack' reads later or elsewhere.

Examples:
  unspool snapshot core -o crash.jsonl
  unspool snapshot --pid 1234 | gzip > hang.jsonl.gz
`

func runSnapshot(env *environment, args []string) error {
	var (
		in inputFlags
		to outputFlags
	)
	flags := newFlags("snapshot")
	to.register(flags)
	in.register(flags)
	in.registerGoroutines(flags)
	in.registerPython(flags)
	if err := parseFlags(env, flags, snapshotHelp, args); err != nil {
		return err
	}
	if err := in.check(flags); err != nil {
		return err
	}
	src, err := in.open(env)
	if err != nil {
		return err
	}
	defer src.close()
	// Stack memory may hold secrets, so the file is private, as a core is.
	out, err := createOutput(env, to.path, 0o600, in.files(env))
	if err != nil {
		return err
	}
	src.showBar = !to.quiet && isTerminal(env.stderr) && !isTerminal(out.Writer)

	src.finishOnInterrupt(out)
	buffered := bufio.NewWriterSize(out, 64<<10)
	n, err := writeSnapshot(src, capture.NewWriter(buffered))
	if err := out.finish(cmp.Or(err, buffered.Flush())); err != nil {
		return err
	}
	if !to.quiet {
		fmt.Fprintf(env.stderr, "unspool: saved %s\n", plural.Count(n, "sample"))
	}
	return nil
}

func writeSnapshot(src *input, w *capture.Writer) (samples int, err error) {
	for s, err := range src.samples() {
		if err == nil {
			err = w.Write(s)
		}
		if err != nil {
			return samples, err
		}
		samples++
	}
	return samples, nil
}
