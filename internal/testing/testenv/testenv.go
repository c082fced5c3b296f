// Package testenv finds the tools and system files that tests need. Where one
// is missing the test is skipped, or fails if CI is "true".
package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/unspool/machine"
)

// A Target is an architecture with the Debian tools that build and run its programs.
type Target struct {
	Arch    machine.Arch
	Triple  string // the prefix of gcc and binutils
	QEMU    string // empty for x86-64, which runs on the host
	Sysroot string // empty for x86-64
	LibDir  string // holds libc.so.6 and libstdc++.so.6
}

// Targets lists the three architectures.
var Targets = []Target{
	{machine.AMD64, "x86_64-linux-gnu", "", "", "/usr/lib/x86_64-linux-gnu"},
	{machine.ARM64, "aarch64-linux-gnu", "qemu-aarch64", "/usr/aarch64-linux-gnu", "/usr/aarch64-linux-gnu/lib"},
	{machine.RISCV64, "riscv64-linux-gnu", "qemu-riscv64", "/usr/riscv64-linux-gnu", "/usr/riscv64-linux-gnu/lib"},
}

// Tool returns the path of the target's "gcc", "g++", "objcopy" and so on.
func (tg Target) Tool(t testing.TB, name string) string {
	t.Helper()
	return Tool(t, tg.Triple+"-"+name)
}

// Missing skips the test for want of what, or fails it under CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Host skips the test unless it runs on x86-64 Linux, the one host on which
// tests compile and run programs.
func Host(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("needs an x86-64 Linux host")
	}
}

// Tool returns the path of a program on PATH. It implies Host.
func Tool(t testing.TB, name string) string {
	t.Helper()
	Host(t)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// File returns path, a system file that the named Debian package installs. It implies Host.
func File(t testing.TB, path, debianPackage string) string {
	t.Helper()
	Host(t)
	if _, err := os.Stat(path); err != nil {
		Missing(t, fmt.Sprintf("%s (Debian package %s)", path, debianPackage))
	}
	return path
}

// Command returns a command that runs in dir and has no debuginfod server.
func Command(t testing.TB, dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "DEBUGINFOD_URLS=", "LC_ALL=C")
	return cmd
}

// Run runs a command in dir and returns its standard output. The test fails
// if the command does.
func Run(t testing.TB, dir string, argv ...string) string {
	t.Helper()
	cmd := Command(t, dir, argv...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return string(out)
}

// Root returns the directory that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir := startDir
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("no go.mod above %s", startDir)
		}
		dir = filepath.Dir(dir)
	}
}

// startDir is the package's directory, taken before any test changes directory.
var startDir, _ = os.Getwd()
