package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"example.com/unspool/symbol"
	"example.com/unspool/symbolize"
)

const symbolizeHelp = `Usage: unspool symbolize [flags] [FILE]

Puts function names, inlined calls and lines into a log or a profile. With no
FILE, or with -, it reads standard input.

In a log it names glibc's backtraces, sanitizer reports, symbolizer markup and
the kernel's segfault lines, and copies all else as it arrives. A profile may be
pprof's, gperftools' or jemalloc's, and is written as pprof's.

Examples:
  unspool symbolize crash.log
  tail -f server.log | unspool symbolize --exe build/server
  unspool symbolize cpu.pb.gz -o named.pb.gz
`

// A symbolizeCommand is the parsed flags of symbolize.
type symbolizeCommand struct {
	env    *environment
	in     inputFlags
	output string
	opts   symbolize.Options
}

func runSymbolize(env *environment, args []string) error {
	c := &symbolizeCommand{env: env}
	if err := c.parse(args); err != nil {
		return err
	}
	name, source := "standard input", env.stdin
	if c.in.path != "-" {
		f, err := os.Open(c.in.path)
		if err != nil {
			return fmt.Errorf("%s: %w", c.in.path, cause(err))
		}
		defer func() { _ = f.Close() }()
		name, source = c.in.path, f
	}
	c.in.checkDebugDirs(env)
	c.in.sysroot.warnOfDisplaced(env, "--sysroot")
	c.opts.Store = c.in.newStore()
	c.opts.Warn = newStatus(env).warn
	defer closeStore(c.opts.Store, c.opts.Warn)
	c.opts.Fetcher = newFetcher(env, func() {})

	out, err := createOutput(env, c.output, 0o666, c.in.files(env))
	if err != nil {
		return err
	}
	return out.finish(c.copy(out, source, name))
}

func (c *symbolizeCommand) parse(args []string) error {
	flags := newFlags("symbolize")
	flags.StringVarP(&c.output, "output", "o", "", "write to `FILE`, whole or not at all")
	flags.Var(&c.in.exe, "exe", "the main program is `FILE`, whatever path was recorded")
	flags.Var(&c.in.sysroot, "sysroot", "look up recorded paths under `DIR`")
	c.in.registerFiles(flags)
	c.in.registerDebugDirs(flags)
	names := newChoice(flags, "names", "C++ and Rust names", "full", "short", "mangled")
	if err := parseFlags(c.env, flags, symbolizeHelp, args); err != nil {
		return err
	}
	if flags.NArg() > 1 {
		return usagef("one file at a time, not %d (name the program with --exe)", flags.NArg())
	}
	c.in.path = "-"
	if flags.NArg() == 1 {
		c.in.path = flags.Arg(0)
	}
	c.opts.Root, c.opts.Executable = c.in.sysroot.path, c.in.exe.path
	// There is one main program, but the others may be its libraries.
	c.in.supplied = append(c.in.supplied, c.in.exe.displaced...)
	c.opts.Names = []symbol.Names{symbol.Full, symbol.Short, symbol.Mangled}[names.index]
	return c.in.checkPaths()
}

// copy symbolizes source, which errors call name.
func (c *symbolizeCommand) copy(out *destination, source io.Reader, name string) error {
	content, isProfile, err := symbolize.Detect(source)
	if err != nil {
		return fmt.Errorf("%s: %w", name, cause(err))
	}
	// A profile may be damaged past recognition, or be empty.
	isProfile = isProfile || isProfileName(c.in.path) || isProfileName(c.output)
	if isProfile && isTerminal(out.Writer) {
		return usagef("a pprof profile is binary: give -o FILE")
	}
	rewrite := symbolize.Log
	if isProfile {
		rewrite = symbolize.Profile
		prepareForLongJob(256) // The profile and its names all stay until they are written.
	}
	written := &watchedWriter{w: out}
	err = rewrite(context.Background(), written, content, &c.opts)
	if err == nil || errors.Is(err, written.err) {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

func isProfileName(path string) bool {
	path = strings.TrimSuffix(path, ".gz")
	return strings.HasSuffix(path, ".pb") || strings.HasSuffix(path, ".pprof") || strings.HasSuffix(path, ".prof")
}

// A watchedWriter tells an error of the output from one of the input.
type watchedWriter struct {
	w   io.Writer
	err error
}

func (w *watchedWriter) Write(p []byte) (n int, err error) {
	n, w.err = w.w.Write(p)
	return n, w.err
}
