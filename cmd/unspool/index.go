package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/unspool"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

const indexHelp = `Usage: unspool index [--format gsym] FILE ... [-o OUT]

Saves the names, lines and inlined calls of a program or library in an index,
from which lookups start at once. With no -o it goes into the user's cache
directory, where stack and addr2line find it by build ID from then on. If OUT
is a directory, each index is saved there under its build ID.

Examples:
  unspool index /usr/lib/x86_64-linux-gnu/libc.so.6
  unspool index prog -o prog.index && unspool addr2line -fi -e prog.index 0x1139
  unspool index --format gsym prog -o prog.gsym
`

// indexCache returns the directory in which the commands keep indexes.
func indexCache() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "unspool", "index"), err
}

// indexDirs returns where the commands look for indexes.
func indexDirs() []string {
	dir, err := indexCache()
	if err != nil {
		return nil // a user who has no home has no indexes
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrPermission) {
		return nil // nor has one who has kept another's HOME, as after setpriv or su
	}
	return []string{dir}
}

// An indexer saves the indexes that one command line asks for.
type indexer struct {
	env  *environment
	opts symbol.IndexOptions
	to   outputFlags
	dir  string // where indexes go by build ID, or "" if to names a file
	searchFlags
	sysroot string
}

func runIndex(env *environment, args []string) error {
	x := indexer{env: env, opts: symbol.IndexOptions{Warn: env.warn}}
	flags := newFlags("index")
	format := newChoice(flags, "format", "the kind of file", "index", "gsym")
	x.to.register(flags)
	x.registerFiles(flags)
	x.registerDebugDirs(flags)
	flags.StringVar(&x.sysroot, "sysroot", "", "look for the files and their debug files under `DIR`")
	if err := parseFlags(env, flags, indexHelp, args); err != nil {
		return err
	}
	x.opts.GSYM = format.String() == "gsym"
	files := flags.Args()
	if err := x.chooseDirectory(len(files)); err != nil {
		return err
	}
	prepareForLongJob(tablesMiB)
	// One bad file among many does not cost the others their indexes.
	var failures []error
	for _, file := range files {
		failures = append(failures, x.save(file))
	}
	return errors.Join(failures...)
}

func (x *indexer) chooseDirectory(files int) (err error) {
	out := x.to.path
	info, statErr := os.Stat(out)
	isDirectory := out == "" || os.IsPathSeparator(out[len(out)-1]) || (statErr == nil && info.IsDir())
	switch {
	case files == 0:
		return usagef("name a program or library to index")
	case isDirectory && x.opts.GSYM:
		return usagef("--format gsym needs -o FILE")
	case !isDirectory && files > 1:
		return usagef("-o must be a directory to hold the indexes of several files")
	case out == "-" && isTerminal(x.env.stdout):
		return usagef("an index is not text: give -o a file, or redirect the output")
	case out == "":
		x.dir, err = indexCache()
	case isDirectory:
		x.dir = out
	}
	if err != nil {
		return fmt.Errorf("there is no cache directory: %w; name a file with -o", err)
	}
	return nil
}

func (x *indexer) save(file string) error {
	// Each file has a Store of its own, so that its tables are freed before the next.
	store := module.NewStore(&module.Options{Files: x.supplied, DebugDirs: x.debugDirs})
	defer closeStore(store, func(warning error) { x.env.warn(fmt.Errorf("for %s, %w", file, warning)) })
	m := store.Module(module.Ref{Path: file, Root: x.sysroot})
	if prepare := newPreparer(x.env, func() {}); prepare != nil {
		prepare(m)
	}
	info, err := m.Info()
	if err != nil {
		return err
	}
	path := x.to.path
	if x.dir == "" {
		err = x.write(m, info)
	} else {
		path = module.IndexPath(x.dir, info.BuildID)
		if path == "" {
			return fmt.Errorf("%s: it has no build ID by which to find an index; name a file with -o", info.Path)
		}
		err = interruptible(context.Background(), func(ctx context.Context) error {
			return symbol.SaveIndex(ctx, path, m, &x.opts)
		})
	}
	if err == nil && !x.to.quiet && path != "-" {
		fmt.Fprintf(x.env.stderr, "unspool: saved %s\n", unspool.Escape(path))
	}
	return err
}

// write saves to the argument of -o, which may be a pipe or a link.
func (x *indexer) write(m *module.Module, info module.Info) error {
	var inputs []fs.FileInfo
	if input, err := os.Stat(info.Path); err == nil {
		inputs = append(inputs, input)
	}
	out, err := createOutput(x.env, x.to.path, 0o666, inputs)
	if err != nil {
		return err
	}
	return out.finish(symbol.WriteIndex(context.Background(), out, m, &x.opts))
}
