// Unspool prints the call stacks of cores, profiles, snapshots and live
// processes, and resolves addresses to function, file and line.
//
// Run "unspool --help" for its commands; docs/command.md is the reference.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"example.com/unspool"
)

// Exit statuses.
const (
	exitOK      = 0 // the input was read, even if stacks ended early
	exitFailure = 1
	exitUsage   = 2
	exitFound   = 3 // doctor found a problem that --fail-on names
)

// An environment is what a command reads from and writes to.
type environment struct {
	stdin          io.Reader
	stdout, stderr io.Writer
}

// warnf prints one line on standard error.
func (env *environment) warnf(format string, args ...any) {
	fmt.Fprintf(env.stderr, "unspool: warning: %s\n", oneLine(fmt.Sprintf(format, args...)))
}

// warn prints err as a warning.
func (env *environment) warn(err error) { env.warnf("%v", err) }

// A usageError is a mistake in the command line. It gives exit status 2.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error {
	return usageError(fmt.Sprintf(format, args...))
}

func main() {
	// A closed pipe then shows as EPIPE whichever descriptor it is on.
	signal.Ignore(syscall.SIGPIPE)
	status := run(&environment{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}, os.Args)
	if interrupted.Load() {
		signal.Reset(os.Interrupt)
		dieOf(os.Interrupt)
	}
	os.Exit(status)
}

// run carries out the command line argv and returns the exit status.
func run(env *environment, argv []string) int {
	args := argv[1:]
	if calledAsAddr2line(argv[0]) {
		args = append([]string{"addr2line"}, args...)
	}
	if calledAsLLVMSymbolizer(argv[0]) {
		args = append([]string{llvmCommand.name}, args...)
	}
	if len(args) == 0 {
		fmt.Fprint(env.stderr, overview())
		return exitUsage
	}
	err := dispatch(env, args)
	if err == nil || errors.Is(err, pflag.ErrHelp) || isClosedPipe(err) {
		return exitOK
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, ok := errors.AsType[usageError](err); ok {
		help := "unspool --help"
		if _, ok := findCommand(args[0]); ok {
			help = "unspool " + args[0] + " --help"
		}
		fmt.Fprintf(env.stderr, "unspool: %s (see '%s')\n", oneLine(err.Error()), help)
		return exitUsage
	}
	fmt.Fprintf(env.stderr, "unspool: %s\n", oneLine(err.Error()))
	if errors.Is(err, errFound) {
		return exitFound
	}
	return exitFailure
}

// calledAsAddr2line also accepts a cross toolchain's name for the tool, such
// as aarch64-linux-gnu-addr2line.
func calledAsAddr2line(program string) bool {
	name := strings.TrimSuffix(filepath.Base(program), ".exe")
	return name == "addr2line" || strings.HasSuffix(name, "-addr2line")
}

// isClosedPipe reports whether err says that the reader of our output has
// seen enough, as head does.
func isClosedPipe(err error) bool {
	if runtime.GOOS == "windows" {
		const errorBrokenPipe, errorNoData = syscall.Errno(109), syscall.Errno(232)
		return errors.Is(err, errorBrokenPipe) || errors.Is(err, errorNoData)
	}
	return errors.Is(err, syscall.EPIPE)
}

// isTerminal reports whether w can show progress and color.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// oneLine makes a message, which may quote the input, one line of plain text.
func oneLine(message string) string {
	return unspool.Escape(strings.ReplaceAll(message, "\n", "; "))
}
