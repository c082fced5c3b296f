package main

import (
	"io"
	"path/filepath"
	"strings"

	"example.com/unspool/internal/addr2line/llvm"
	"example.com/unspool/module"
)

// llvmCommand is left out of the list of commands: it is for a link of that name.
var llvmCommand = command{name: "llvm-symbolizer", run: runLLVMSymbolizer}

const llvmHelp = `Usage: llvm-symbolizer [flags] [REQUEST ...]

This is unspool, through a link of that name. It answers requests as
llvm-symbolizer does, for the sanitizers and for pprof. With none, they are
read from standard input, one a line, and each is answered at once.

  [CODE|DATA] [FILE | "FILE" | BUILDID:HEX] ADDRESS

Flags:
  -e, --obj FILE, --build-id HEX   the file that all requests are about
      --output-style STYLE         LLVM (the default), GNU or JSON
      --no-inlines                 print one function for each address
      --no-demangle                print linkage names
  -f, --functions=KIND             linkage (the default), short or none
  -a, --addresses                  print each address before its answer
  -p, --pretty-print               print one line for each function
  -s, --basenames                  print file names without their directories
      --adjust-vma OFFSET          take OFFSET from each address
      --debug-file-directory DIR   look for debug files in DIR too
      --no-debuginfod              fetch nothing, whatever DEBUGINFOD_URLS says
  -v, --version                    print the version
`

// calledAsLLVMSymbolizer accepts what the sanitizers do, such as llvm-symbolizer-19.
func calledAsLLVMSymbolizer(program string) bool {
	return strings.HasPrefix(filepath.Base(program), llvmCommand.name)
}

func runLLVMSymbolizer(env *environment, args []string) error {
	opts, err := llvm.ParseArguments(args)
	if err != nil {
		return usageError(err.Error())
	}
	if opts.Help {
		_, err := io.WriteString(env.stdout, llvmHelp)
		return err
	}
	if opts.Version {
		return printVersion(env)
	}
	store := module.NewStore(&module.Options{DebugDirs: append(opts.DebugDirs, "/usr/lib/debug"), IndexDirs: indexDirs()})
	defer func() { _ = store.Close() }()
	server := llvm.NewServer(store, opts)
	server.Warn = env.warn
	if !opts.NoDebuginfod {
		server.Prepare = newPreparer(env, func() {})
	}
	return server.Serve(env.stdout, env.stdin)
}
