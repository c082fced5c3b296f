package source

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"example.com/unspool/internal/elf/objfile"
)

// This file carries out Options.Confine for the paths that a capture holds.
// objfile's confine.go does so for those in the files that it leads to.

// checkOptions refuses options that contradict each other.
func (in *Input) checkOptions() error {
	if in.Options.Confine && in.Options.Root == "" {
		return errors.New("a capture cannot be confined without a root")
	}
	return nil
}

// LocateRoot returns the root under which the results of Locate lie, or "" for the host's.
func (in *Input) LocateRoot() string {
	if in.Options.Confine {
		return in.Options.Root
	}
	return ""
}

// dirInRoot returns in.Dir as seen from inside the root, or the top if it is outside.
func (in *Input) dirInRoot() string {
	root := in.Options.Root
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved // as in.Dir is
	}
	inside, err := filepath.Rel(Absolute(root), in.Dir)
	if err != nil || !filepath.IsLocal(inside) {
		return "/"
	}
	return filepath.Join("/", inside)
}

// confine leaves ref no way out of the root, but to the files that the user named.
func (in *Input) confine(ref objfile.Ref) objfile.Ref {
	isNotTheUsers := func(path string) bool {
		return path == "" || (path != in.exe.path && path != in.Options.Kallsyms)
	}
	ref.First = slices.DeleteFunc(append(slices.Clone(ref.First), ref.Path), isNotTheUsers)
	ref.Root = in.Options.Root
	ref.Confined = true
	return ref
}

// OpenPart opens a file of a capture that is a directory. If that is confined, no
// link leads out of the directory.
func (in *Input) OpenPart(name string) (*os.File, error) {
	if in.Options.Confine {
		return objfile.OpenIn(in.Folder, name)
	}
	return objfile.OpenIn("", filepath.Join(in.Folder, name))
}
