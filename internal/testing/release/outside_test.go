package release

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

var full = flag.Bool("full", false, "also build for other hosts, install from outside, and test under qemu: several minutes")

func needFull(t *testing.T) {
	if !*full {
		t.Skip("takes minutes: run with -full")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// outsideModule makes a module that imports ours from a clone, as the README says to.
func outsideModule(t *testing.T) (dir string) {
	dir = t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/outside")))
	sums, err := os.ReadFile(filepath.Join(testenv.Root(t), "go.sum")) // in place of the network
	must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o666)))
	testenv.Run(t, dir, "go", "mod", "init", "outside")
	testenv.Run(t, dir, "go", "mod", "edit", "-require="+modulePath+"@v0.0.0", "-replace="+modulePath+"="+testenv.Root(t))
	return dir
}

func TestOutsideProgramWritesWhatTheCommandDoes(t *testing.T) {
	dir := outsideModule(t)
	program := filepath.Join(dir, "formats.exe")
	testenv.Run(t, dir, "go", "build", "-mod=mod", "-o", program, "./formats")
	signals := testbins.Get(t, machine.ARM64, "signals-gcc")
	for capture, executable := range map[string]string{
		signals.Core: signals.Program,
		filepath.Join(testenv.Root(t), "internal/testbins/perf/calls.data"): testbins.Get(t, machine.AMD64, "calls-gcc").Program,
	} {
		out := t.TempDir()
		testenv.Run(t, out, program, capture, executable)
		for _, format := range []string{"text", "json", "folded", "pprof"} {
			want := testenv.Run(t, out, testenv.Unspool(t), "stack", "--format", format, "--exe", executable, capture)
			got, err := os.ReadFile(filepath.Join(out, format))
			if err != nil || len(got) == 0 || string(got) != want {
				t.Errorf("%s as %s: got\n%q, %v; the command writes\n%q", capture, format, got, err, want)
			}
		}
	}
}

func TestOutsideProgramsBuild(t *testing.T) {
	dir, env := outsideModule(t), testenv.Tool(t, "env")
	testenv.Run(t, dir, "go", "build", "-mod=mod", "./...")
	for _, host := range []string{"linux/amd64", "linux/arm64", "linux/riscv64", "darwin/arm64", "windows/amd64"} {
		t.Run(host, func(t *testing.T) {
			needFull(t)
			goos, goarch, _ := strings.Cut(host, "/")
			testenv.Run(t, dir, env, "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch, "go", "build", "-mod=mod", "./...")
			testenv.Run(t, testenv.Root(t), env, "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch, "go", "vet", "./...")
		})
	}
}

func TestTestsPassOnARM64(t *testing.T) {
	needFull(t)
	t.Log(testenv.Run(t, testenv.Root(t), "env", "CGO_ENABLED=0", "GOARCH=arm64", "go", "test", "-timeout", "30m", "-exec", testenv.Tool(t, "qemu-aarch64"), "./..."))
}

// wantWorkingInstall runs the command and the first example from a directory that is not the checkout.
func wantWorkingInstall(t *testing.T, bin string) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	stack := testenv.Run(t, bin, filepath.Join(bin, "unspool"), "stack", "--exe", f.Program, f.Core)
	example := testenv.Run(t, bin, filepath.Join(bin, "backtrace"))
	for _, frame := range f.Frames {
		if !strings.Contains(stack, frame.Function) || !strings.Contains(example, frame.Function) {
			t.Errorf("%s is missing from\n%s\nor from\n%s", frame.Function, stack, example)
		}
	}
}

func TestInstallFromClone(t *testing.T) {
	needFull(t)
	clone, bin := t.TempDir(), t.TempDir()
	testenv.Run(t, "", testenv.Tool(t, "git"), "clone", "-q", "file://"+testenv.Root(t), clone)
	testenv.Run(t, clone, "env", "GOBIN="+bin, "go", "install", "./cmd/unspool", "./examples/backtrace")
	wantWorkingInstall(t, bin)
}

// TestInstallFromProxy serves the committed tree as a module zip, and its
// dependencies from the module cache, which has the layout of a proxy.
func TestInstallFromProxy(t *testing.T) {
	needFull(t)
	const version = "v1.0.0"
	root, proxy, bin := testenv.Root(t), t.TempDir(), t.TempDir()
	archive := testenv.Run(t, root, testenv.Tool(t, "git"), "archive", "--format=zip", "--prefix="+modulePath+"@"+version+"/", "HEAD")
	in, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	must(t, err)
	var zipped bytes.Buffer
	out := zip.NewWriter(&zipped)
	for _, f := range in.File {
		if f.Mode().IsRegular() {
			must(t, out.Copy(f))
		}
	}
	goMod, err := fs.ReadFile(in, modulePath+"@"+version+"/go.mod")
	dir := filepath.Join(proxy, modulePath, "@v")
	must(t, errors.Join(err, out.Close(), os.MkdirAll(dir, 0o777)))
	for name, data := range map[string][]byte{
		"list": []byte(version + "\n"), version + ".info": []byte(`{"Version":"` + version + `"}`), version + ".mod": goMod, version + ".zip": zipped.Bytes(),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	cache := strings.TrimSpace(testenv.Run(t, root, "go", "env", "GOMODCACHE"))
	testenv.Run(t, bin, "env", "GOBIN="+bin, "GOMODCACHE="+t.TempDir(), "GOSUMDB=off", "GOPROXY=file://"+proxy+",file://"+cache+"/cache/download",
		"go", "install", "-modcacherw", modulePath+"/cmd/unspool@"+version, modulePath+"/examples/backtrace@"+version)
	wantWorkingInstall(t, bin)
}
