package objfile

import (
	"path/filepath"
	"slices"
	"strings"
)

// A Ref that is Confined comes from an untrusted capture, and its file may be
// untrusted too. Neither may name a file outside the Ref's root: not by a path, a
// debug link, a dwz link or a .dwo name. What the user offers stays within reach,
// which is Ref.First, the Store's supplied files, debug files and indexes by build ID,
// and what is fetched.

// A versionKey tells apart the files of a Store. A Ref that is Confined shares
// nothing with others, for which debug files may have been found elsewhere.
type versionKey struct {
	file       fileID
	confinedTo string
	byAddress  bool // the same offset then names another byte
}

// versionKey returns the key of a file that was found for ref.
func (ref Ref) versionKey(id fileID) versionKey {
	key := versionKey{file: id, byAddress: ref.ByAddress}
	if ref.Confined {
		key.confinedTo = ref.Root
	}
	return key
}

// guessesFor lists the paths beside ref.Path at which a build ID may show ref's file to be.
func guessesFor(ref Ref) (paths []rootedPath) {
	root := ""
	if ref.Confined {
		root = ref.Root
	} else if ref.Path != "" && ref.Root != "" {
		paths = append(paths, onHost(ref.Path))
	}
	for _, path := range ref.Fallbacks {
		paths = append(paths, rootedPath{root, path})
	}
	return paths
}

// mayOpen reports whether a file that goes with o may be looked for at p.
func (o *OpenModule) mayOpen(p rootedPath) bool {
	root := o.version.confinedTo
	if root == "" || p.root == root {
		return true
	}
	fetched := o.version.fetchedPaths()
	if p.path == fetched.debug || p.path == fetched.supplement {
		return true
	}
	if slices.Contains(o.store.indexPaths(o.Main.BuildID), p) || o.store.supplied.holds(p) {
		return true
	}
	return slices.ContainsFunc(o.store.DebugDirs(), func(dir string) bool {
		byBuildID := filepath.Join(dir, ".build-id") + string(filepath.Separator)
		return strings.HasPrefix(p.path, byBuildID) && p.path == filepath.Clean(p.path)
	})
}
