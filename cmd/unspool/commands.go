package main

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
)

// A command is one of the words that may follow "unspool".
type command struct {
	name    string
	summary string
	run     func(env *environment, args []string) error
}

// commands is in the order of the help text.
var commands = []command{
	{"stack", "print the stacks of a core, minidump, perf.data, snapshot or process", runStack},
	{"record", "profile a command or a running process", runRecord},
	{"snapshot", "save the threads of a core, perf.data or process as a snapshot", runSnapshot},
	{"doctor", "say what each module has, what breaks stacks, and the fix", runDoctor},
	{"symbolize", "put names and lines into a log or a pprof profile", runSymbolize},
	{"addr2line", "resolve addresses to function, file and line, as GNU addr2line does", runAddr2line},
	{"index", "save a file's names and lines for fast lookups", runIndex},
	{"cfi", "print a file's unwind table, or the row for one address", runCFI},
}

func findCommand(name string) (command, bool) {
	for _, c := range commands {
		if c.name == name {
			return c, true
		}
	}
	return llvmCommand, name == llvmCommand.name
}

// dispatch runs the command that args[0] names.
func dispatch(env *environment, args []string) error {
	name := args[0]
	switch name {
	case "help", "--help", "-h":
		if len(args) > 1 && args[1] != "help" && !strings.HasPrefix(args[1], "-") {
			return dispatch(env, []string{args[1], "--help"})
		}
		_, err := io.WriteString(env.stdout, overview())
		return err
	case "version", "--version":
		return printVersion(env)
	}
	if c, ok := findCommand(name); ok {
		return c.run(env, args[1:])
	}
	if strings.HasPrefix(name, "-") {
		return usagef("a command must come before %s", name)
	}
	if _, err := os.Stat(name); err == nil {
		return usagef("unknown command %q: a command, such as stack, must come before the file", name)
	}
	return usagef("unknown command %q", name)
}

func overview() string {
	var b strings.Builder
	b.WriteString("Unspool recovers and names the call stacks of Linux programs on x86-64, arm64\nand riscv64.\n\n")
	b.WriteString("Usage: unspool COMMAND [flags] [arguments]\n\nCommands:\n")
	for _, c := range commands {
		fmt.Fprintf(&b, "  %-10s %s\n", c.name, c.summary)
	}
	b.WriteString("\n'unspool COMMAND --help' describes a command; 'unspool --version' prints the version.\n")
	return b.String()
}

func printVersion(env *environment) error {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	_, err := fmt.Fprintf(env.stdout, "unspool %s\n", version)
	return err
}
