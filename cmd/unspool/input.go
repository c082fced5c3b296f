package main

import (
	"context"
	"debug/elf"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"example.com/unspool/capture"
	"example.com/unspool/module"
)

// inputFlags say what stack, snapshot and doctor read, and where the files
// that it names are.
type inputFlags struct {
	path                   string // "-" is standard input; "" goes with pid
	pid                    int
	exe, sysroot, kallsyms lastPath
	searchFlags
	stackBytes int
	python     bool
	goroutines bool
}

func (in *inputFlags) register(flags *pflag.FlagSet) {
	flags.IntVarP(&in.pid, "pid", "p", 0, "read the running process `PID`")
	flags.IntVar(&in.stackBytes, "stack-bytes", 0, "with --pid, copy at most `N` bytes of each stack")
	flags.Var(&in.exe, "exe", "the main program is `FILE`, whatever path was recorded")
	flags.Var(&in.sysroot, "sysroot", "look up recorded paths under `DIR`")
	in.registerFiles(flags)
}

// registerNames adds the flags that matter only for naming frames.
func (in *inputFlags) registerNames(flags *pflag.FlagSet) {
	in.registerDebugDirs(flags)
	flags.Var(&in.kallsyms, "kallsyms", "name kernel frames from `FILE`, a copy of /proc/kallsyms or a vmlinux")
}

// check takes the input's name from the parsed flags, and refuses flags that
// cannot mean what the user meant.
func (in *inputFlags) check(flags *pflag.FlagSet) error {
	live := flags.Changed("pid")
	switch {
	case live && flags.NArg() > 0:
		return usagef("give a file or --pid, not both")
	case live && in.pid <= 0:
		return usagef("--pid %d is not a process ID", in.pid)
	case !live && (flags.NArg() == 0 || flags.Arg(0) == ""):
		return usagef("nothing to read: give a file, - for standard input, or --pid")
	case flags.NArg() > 1:
		return usagef("one file at a time, not %d (name the program with --exe)", flags.NArg())
	case flags.Changed("stack-bytes") && !live:
		return usagef("--stack-bytes goes with --pid")
	case flags.Changed("stack-bytes") && in.stackBytes <= 0:
		return usagef("--stack-bytes must be at least 1")
	}
	in.path = flags.Arg(0)
	// There is one main program, but the others may be its libraries.
	in.supplied = append(in.supplied, in.exe.displaced...)
	return in.checkPaths()
}

// checkPaths catches a mistyped path, which would otherwise show only as
// frames without names.
func (in *inputFlags) checkPaths() error {
	for _, p := range []struct {
		flag, path string
		directory  bool
	}{{"--exe", in.exe.path, false}, {"--kallsyms", in.kallsyms.path, false}, {"--sysroot", in.sysroot.path, true}} {
		if p.path == "" {
			continue
		}
		info, err := os.Stat(p.path)
		switch {
		case err != nil:
			return fmt.Errorf("%s %s: %w", p.flag, p.path, cause(err))
		case p.directory && !info.IsDir():
			return fmt.Errorf("%s %s: not a folder", p.flag, p.path)
		case !p.directory && info.IsDir():
			return fmt.Errorf("%s %s: is a folder", p.flag, p.path)
		}
	}
	return nil
}

// checkDebugDirs only warns: a script may list directories that some hosts lack.
func (in *inputFlags) checkDebugDirs(env *environment) {
	if in.sysroot.path != "" || in.pid != 0 {
		return // they may be inside that root
	}
	for _, dir := range in.debugDirs {
		if _, err := os.Stat(dir); err != nil && dir != "" {
			env.warnf("--debug-dir %s: %v", dir, cause(err))
		}
	}
}

// files describes what -o must not overwrite.
func (in *inputFlags) files(env *environment) (files []fs.FileInfo) {
	paths := append([]string{in.exe.path, in.kallsyms.path}, in.supplied...)
	if in.path == "-" {
		files = append(files, statStream(env.stdin))
	} else {
		paths = append(paths, in.path)
		if info, err := os.Stat(in.path); err == nil && info.IsDir() { // from perf record --threads
			parts, _ := fs.Glob(os.DirFS(in.path), "data*")
			for _, part := range parts {
				paths = append(paths, filepath.Join(in.path, part))
			}
		}
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			files = append(files, info)
		}
	}
	return files
}

// title names the input in a heading. It is empty for standard input.
func (in *inputFlags) title() string {
	switch in.path {
	case "":
		return fmt.Sprint("Process ", in.pid)
	case "-":
		return ""
	}
	return filepath.Base(in.path)
}

// isPlainELF is false for standard input, a pipe and a compressed file.
func isPlainELF(path string) bool {
	// Opening a pipe would block, or take its data.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	var magic [len(elf.ELFMAG)]byte
	_, err = f.ReadAt(magic[:], 0)
	return err == nil && string(magic[:]) == elf.ELFMAG
}

// An input is an open capture.
type input struct {
	*status
	store  *module.Store
	reader *capture.Reader
	pipe   *pipe // nil unless it is read from one
}

func (in *inputFlags) open(env *environment) (*input, error) {
	delay := delayCollection(tablesMiB)
	in.checkDebugDirs(env)
	in.sysroot.warnOfDisplaced(env, "--sysroot")
	in.kallsyms.warnOfDisplaced(env, "--kallsyms")
	src := &input{status: newStatus(env), store: in.newStore()}
	opts := &capture.Options{
		Root: in.sysroot.path, Executable: in.exe.path, Kallsyms: in.kallsyms.path,
		StackBytes: in.stackBytes, Warn: src.warn,
		Goroutines: in.goroutines, Python: in.python,
	}
	var err error
	switch {
	case in.path == "":
		// The process is resumed before an interrupt ends the command.
		err = interruptible(context.Background(), func(ctx context.Context) (err error) {
			src.reader, err = capture.Process(ctx, in.pid, src.store, opts)
			return err
		})
	case in.path != "-":
		src.reader, err = capture.Open(in.path, src.store, opts)
	default:
		opts.Name = "standard input"
		stdin := env.stdin
		src.pipe = pipeOf(stdin)
		if src.pipe != nil {
			stdin = src.pipe
		}
		src.reader, err = capture.NewReader(stdin, src.store, opts)
	}
	if err != nil {
		_ = src.store.Close()
		return nil, err
	}
	if src.reader.Format() == capture.PerfData {
		delay.Stop()
		prepareForLongJob(tablesMiB)
	}
	in.advisePythonProfile(env, src.reader.Format())
	return src, nil
}

// samples yields the capture's samples and shows how far it has got.
func (src *input) samples() iter.Seq2[*capture.Sample, error] {
	return func(yield func(*capture.Sample, error) bool) {
		defer src.clear()
		n := 0
		for s, err := range src.reader.Samples() {
			if !yield(s, err) {
				return
			}
			n++
			src.progress(n, src.reader.Progress)
		}
	}
}

// close ignores errors, as nothing was written to these files.
func (src *input) close() {
	_ = src.reader.Close()
	closeStore(src.store, src.warn)
}
