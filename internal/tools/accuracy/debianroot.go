package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/machine"
)

// unpackRoot returns a directory under dir with Debian 13's packages for arch, and all
// that they depend on. Debian 12 has none for riscv64. apt is given a state of its own,
// so nothing is installed and the host's lists stay as they are.
func unpackRoot(dir string, arch machine.Arch, packages []string) (string, error) {
	root := filepath.Join(dir, fmt.Sprintf("root-%v-%s", arch, digest([]byte(strings.Join(packages, " ")))))
	complete := filepath.Join(root, ".complete") // is made last
	if _, err := os.Stat(complete); err == nil {
		return root, nil
	}
	state := root + "-apt"
	defer func() { _ = os.RemoveAll(state) }() // a leftover does no harm
	apt, err := privateApt(state, arch)
	if err != nil {
		return "", err
	}
	if err := run(slices.Concat(apt, []string{"update"})...); err != nil {
		return "", err
	}
	if err := run(slices.Concat(apt, []string{"install", "--download-only", "--no-install-recommends"}, packages)...); err != nil {
		return "", err
	}
	archives := filepath.Join(state, "cache", "archives")
	entries, err := os.ReadDir(archives)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".deb" {
			continue
		}
		if err := run("dpkg-deb", "-x", filepath.Join(archives, entry.Name()), root); err != nil {
			return "", err
		}
	}
	// base-files has this link too, and some packages depend on it.
	if err := os.Symlink("usr/lib", filepath.Join(root, "lib")); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return root, os.WriteFile(complete, nil, 0o644)
}

// privateApt prepares a state for apt, and returns the command that uses it.
func privateApt(state string, arch machine.Arch) ([]string, error) {
	for _, dir := range []string{"lists/partial", "cache/archives/partial", "empty"} {
		if err := os.MkdirAll(filepath.Join(state, dir), 0o755); err != nil {
			return nil, err
		}
	}
	mirror, err := debianMirror()
	if err != nil {
		return nil, err
	}
	debianArch := strings.ReplaceAll(arch.String(), "x86-64", "amd64")
	source := fmt.Sprintf("deb [target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s trixie main\n", mirror)
	err = errors.Join(
		os.WriteFile(filepath.Join(state, "sources.list"), []byte(source), 0o644),
		os.WriteFile(filepath.Join(state, "status"), nil, 0o644),
	)
	return []string{
		"apt-get", "-qq",
		"-oDir::State::lists=" + filepath.Join(state, "lists"),
		"-oDir::State::status=" + filepath.Join(state, "status"),
		"-oDir::Cache=" + filepath.Join(state, "cache"),
		"-oDir::Etc::sourcelist=" + filepath.Join(state, "sources.list"),
		"-oDir::Etc::sourceparts=" + filepath.Join(state, "empty"),
		"-oAPT::Architecture=" + debianArch,
		"-oAPT::Architectures=" + debianArch,
	}, err
}

// debianMirror returns the mirror from which the host gets its own packages.
func debianMirror() (string, error) {
	out, err := exec.Command("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm").Output()
	if err != nil {
		return "", fmt.Errorf("apt-get indextargets: %w", err)
	}
	mirrors := strings.Fields(string(out))
	if len(mirrors) == 0 {
		return "", errors.New("apt knows no mirror of Debian 12: run apt-get update")
	}
	return mirrors[0], nil
}
