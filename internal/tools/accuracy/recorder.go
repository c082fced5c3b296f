package main

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/unspool/internal/testing/truth"
	"example.com/unspool/internal/testing/truth/record"
	"example.com/unspool/machine"
)

//go:embed testdata/recorder.c
var pluginSource []byte

// maxSteps is the number of instructions after which a program is ended.
const maxSteps = 300_000_000

// emulators has the command that runs a program of each architecture. arm64 gets the
// cheap way to sign pointers, and no vector length, which a sample would lack.
var emulators = map[machine.Arch]string{
	machine.AMD64:   "qemu-x86_64 -cpu max",
	machine.ARM64:   "qemu-aarch64 -cpu max,pauth-impdef=on,sve=off,sme=off",
	machine.RISCV64: "qemu-riscv64",
}

// A recorder runs the programs of a list under qemu, with the plugin of
// testdata/recorder.c. That is hundreds of times faster than package record's single steps.
type recorder struct {
	dir    string // absolute; holds the recordings, and copies of the files that they ran in
	list   *programList
	plugin string // its path, once it is built
}

// digest returns a short name for some content.
func digest(content []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(content)) }

// loadOrRecord loads a program's recording, or makes one.
func (c *recorder) loadOrRecord(p program) (*record.Recording, error) {
	path, err := c.pathOf(p)
	if err != nil {
		return nil, err
	}
	if r, err := truth.Load(path); !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	scratch, err := os.MkdirTemp(c.dir, "run")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // a leftover does no harm
	prefix := filepath.Join(scratch, "recording")
	if err := c.runCommand(p, scratch, prefix); err != nil {
		return nil, err
	}
	r, err := readSamples(prefix+".samples", p.target.Arch)
	if err != nil {
		return nil, err
	}
	if err := addMappings(r, prefix+".maps", c.dir); err != nil {
		return nil, err
	}
	return r, truth.Save(path, r)
}

var inputName = regexp.MustCompile(`\$INPUTS/([\w./+-]+)`)

// pathOf returns where a recording is kept. The name changes with the plugin, the
// command and its inputs, so that a stale recording is never used.
func (c *recorder) pathOf(p program) (string, error) {
	recipe := fmt.Appendf(nil, "%s %d %s", pluginSource, p.every, p.command)
	for _, match := range inputName.FindAllStringSubmatch(p.command, -1) {
		input, err := os.ReadFile(filepath.Join(c.list.inputs, match[1]))
		if err != nil {
			return "", err
		}
		recipe = append(recipe, input...)
	}
	return filepath.Join(c.dir, p.String()+"-"+digest(recipe)+truth.Suffix), nil
}

// runCommand runs a program's command in scratch. The plugin's files start with prefix.
func (c *recorder) runCommand(p program, scratch, prefix string) error {
	if err := c.buildPlugin(); err != nil {
		return err
	}
	root, err := c.rootOf(p)
	if err != nil {
		return err
	}
	// With no environment and a fixed seed, a program runs in the same way each time.
	emulator := fmt.Sprintf("env -i %s -L %s -seed 1 -singlestep -plugin %s,out=%s,every=%d,steps=%d",
		emulators[p.target.Arch], root, c.plugin, prefix, p.every, maxSteps)
	var stderr strings.Builder
	cmd := exec.Command("sh", "-ec", p.command)
	cmd.Dir, cmd.Stderr = scratch, &stderr
	cmd.Env = append(cmd.Environ(), "RECORD="+emulator, "INPUTS="+c.list.inputs, "TRIPLE="+p.target.Triple, "ROOT="+root)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w\n%s", err, &stderr)
	}
	return nil
}

// rootOf returns the directory in which a program finds its libraries.
func (c *recorder) rootOf(p program) (string, error) {
	switch {
	case strings.Contains(p.command, "$ROOT"):
		return unpackRoot(c.dir, p.target.Arch, c.list.packages)
	case p.target.Sysroot != "":
		return p.target.Sysroot, nil
	}
	return "/", nil
}

func (c *recorder) buildPlugin() error {
	if c.plugin != "" {
		return nil
	}
	// The shell splits $RECORD at spaces, and qemu its options at commas.
	if strings.ContainsAny(c.dir, ", \t\n") {
		return fmt.Errorf("the directory %q has a space or a comma in its path", c.dir)
	}
	source, plugin := filepath.Join(c.dir, "recorder.c"), filepath.Join(c.dir, "recorder.so")
	if err := os.WriteFile(source, pluginSource, 0o644); err != nil {
		return err
	}
	if err := run("gcc", "-O2", "-shared", "-fPIC", "-o", plugin, source); err != nil {
		return err
	}
	c.plugin = plugin
	return nil
}

// readSamples reads what the plugin wrote, which is a recording less its first line.
func readSamples(path string, arch machine.Arch) (*record.Recording, error) {
	samples, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the command recorded nothing: %w", err)
	}
	defer func() { _ = samples.Close() }() // nothing was written
	header := fmt.Sprintf(`{"snapshot":1,"arch":%q}`, arch)
	r, err := record.Read(io.MultiReader(strings.NewReader(header), samples))
	if err != nil {
		return nil, err
	}
	if len(r.Samples) == 0 {
		return nil, errors.New("the command recorded no samples")
	}
	return r, nil
}
