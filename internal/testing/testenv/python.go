package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Python is an interpreter that has its headers.
type Python struct {
	Path    string
	ABI     string // such as 3.11, 3.11d or 3.14t
	Include string // the directory of Python.h
	LibDir  string // that of libpython, if it has one
}

// Pythons returns Debian's Python 3.11 and its debug build, or else the interpreters
// that are listed in UNSPOOL_TEST_PYTHONS.
func Pythons(t testing.TB) (all []Python) {
	t.Helper()
	paths := filepath.SplitList(os.Getenv("UNSPOOL_TEST_PYTHONS"))
	if len(paths) == 0 {
		File(t, "/usr/include/python3.11/Python.h", "python3.11-dev")
		paths = []string{File(t, "/usr/bin/python3.11", "python3.11"), File(t, "/usr/bin/python3.11d", "python3-dbg")}
	}
	const script = `import sysconfig; print(*sysconfig.get_config_vars("LDVERSION", "INCLUDEPY", "LIBDIR"), sep="\n")`
	for _, path := range paths {
		lines := strings.Split(Run(t, "", path, "-c", script), "\n")
		all = append(all, Python{Path: path, ABI: lines[0], Include: lines[1], LibDir: lines[2]})
	}
	return all
}
