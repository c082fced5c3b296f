package testenv

import (
	"errors"
	"go/version"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/unspool/machine"
)

// A Go is a toolchain for building the Go programs that tests look into.
type Go struct {
	Name string // for a subtest
	Root string // its GOROOT; empty for the go command on PATH
	// Thorough says to build every kind of program. Each architecture and build
	// mode compiles the runtime anew, so it is off for Debian's toolchain.
	Thorough bool
}

// GoToolchains returns the host's Go and Debian's 1.19, or else those whose
// GOROOT directories are listed in UNSPOOL_TEST_GOROOTS.
func GoToolchains() []Go {
	var all []Go
	for _, root := range filepath.SplitList(os.Getenv("UNSPOOL_TEST_GOROOTS")) {
		text, _ := os.ReadFile(filepath.Join(root, "VERSION")) // Build reports a wrong directory
		name, _, _ := strings.Cut(string(text), "\n")
		all = append(all, Go{Name: name, Root: root, Thorough: true})
	}
	if all != nil {
		return all
	}
	return []Go{
		{Name: runtime.Version(), Thorough: true},
		{Name: "go1.19", Root: "/usr/lib/go-1.19"},
	}
}

// Before reports whether g is older than a release such as "go1.18".
func (g Go) Before(release string) bool {
	return version.IsValid(g.Name) && version.Compare(g.Name, release) < 0
}

// Build builds the sources in dir, as a module of their own, for tg. It passes flags
// to "go build", and returns the path of the result.
func (g Go) Build(t testing.TB, tg Target, cgo bool, dir string, flags ...string) string {
	t.Helper()
	goarch := map[machine.Arch]string{machine.AMD64: "amd64", machine.ARM64: "arm64", machine.RISCV64: "riscv64"}
	env := []string{"GOROOT=" + g.Root, "GOFLAGS=-buildvcs=false", "GOWORK=off", "GOARCH=" + goarch[tg.Arch], "CGO_ENABLED=0"}
	if g.Before("go1.18") { // It knows neither that flag nor what the user's settings may hold.
		env = append(env, "GOFLAGS=", "GOENV=off")
	}
	if cgo {
		env = append(env, "CGO_ENABLED=1", "CC="+tg.Tool(t, "gcc"))
	}
	command := Tool(t, "go")
	if g.Root != "" {
		command = File(t, filepath.Join(g.Root, "bin", "go"), "golang-1.19-go")
	}
	out := filepath.Join(t.TempDir(), "program")
	// A go.mod among the sources would keep them out of our module's zip.
	name := filepath.Base(dir)
	module := filepath.Join(t.TempDir(), name)
	if err := errors.Join(
		os.CopyFS(module, os.DirFS(dir)),
		os.WriteFile(filepath.Join(module, "go.mod"), []byte("module "+name+"\n\ngo 1.18\n"), 0o666),
	); err != nil {
		t.Fatal(err)
	}
	cmd := Command(t, module, append([]string{command, "build", "-o", out}, flags...)...)
	cmd.Env = append(cmd.Env, env...)
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, text)
	}
	return out
}
