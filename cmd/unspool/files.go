package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"example.com/unspool/module"
)

// searchFlags say where files are looked for by build ID. Every command that needs
// files has them.
type searchFlags struct {
	supplied  []string
	debugDirs []string
}

// registerFiles adds the flag that matters for unwinding too.
func (s *searchFlags) registerFiles(flags *pflag.FlagSet) {
	flags.Var((*existingPaths)(&s.supplied), "files",
		"also use the programs, libraries, debug files and indexes in `PATH`, a file or folder, by build ID; may be repeated")
}

func (s *searchFlags) registerDebugDirs(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.debugDirs, "debug-dir", nil, "look for debug files in `DIR`, not /usr/lib/debug; may be repeated")
}

func (s *searchFlags) newStore() *module.Store {
	return module.NewStore(&module.Options{Files: s.supplied, DebugDirs: s.debugDirs, IndexDirs: indexDirs()})
}

// closeStore says which of the user's files were of no use. Nothing was written to
// the store's files, so closing them cannot fail in a way that matters.
func closeStore(store *module.Store, warn func(error)) {
	for _, warning := range store.FileWarnings() {
		warn(warning)
	}
	_ = store.Close()
}

// existingPaths is the value of a flag that may be repeated. It catches a mistyped
// path, which would otherwise show only as frames without names.
type existingPaths []string

func (p *existingPaths) String() string { return "" }
func (p *existingPaths) Type() string   { return "PATH" }

func (p *existingPaths) Set(path string) error {
	if _, err := os.Stat(path); err != nil {
		return cause(err)
	}
	*p = append(*p, path)
	return nil
}

// A lastPath is the value of a flag that names one path. The last one counts, and
// those that it displaced are kept so that none is dropped in silence.
type lastPath struct {
	path      string
	displaced []string
}

func (p *lastPath) String() string { return p.path }
func (p *lastPath) Type() string   { return "PATH" }

func (p *lastPath) Set(path string) error {
	if p.path != "" && p.path != path {
		p.displaced = append(p.displaced, p.path)
	}
	p.path = path
	return nil
}

func (p *lastPath) warnOfDisplaced(env *environment, flag string) {
	for _, path := range p.displaced {
		env.warn(fmt.Errorf("%s %s is not used: it is given more than once, and the last one counts", flag, path))
	}
}
