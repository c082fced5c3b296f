package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

var built struct {
	sync.Mutex
	paths map[string]string
}

// Unspool returns the path of the command, built from this tree.
func Unspool(t testing.TB) string {
	t.Helper()
	return Program(t, "./cmd/unspool")
}

// Program builds a main package, named from the module's root, and returns the
// path of the executable. It stands in Go's build cache, where "go run" keeps
// it, so that it is linked once for all tests and needs no cleaning up.
func Program(t testing.TB, pkg string) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs a Unix host")
	}
	built.Lock()
	defer built.Unlock()
	if path, ok := built.paths[pkg]; ok {
		return path
	}
	if _, err := os.Stat(filepath.Join(Root(t), pkg)); err != nil {
		t.Fatal(err)
	}
	var path string
	if echo, err := exec.LookPath("echo"); err == nil {
		// The first run links into a temporary directory and fills the cache; the
		// second names the cached copy.
		for range 2 {
			path = strings.TrimSpace(Run(t, Root(t), "go", "run", "-exec", echo, pkg))
		}
	}
	if _, err := os.Stat(path); err != nil {
		path = filepath.Join(t.TempDir(), filepath.Base(pkg))
		Run(t, Root(t), "go", "build", "-o", path, pkg)
		return path
	}
	if built.paths == nil {
		built.paths = map[string]string{}
	}
	built.paths[pkg] = path
	return path
}
