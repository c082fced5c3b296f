package doctor

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
)

// This file finds the files under a directory, and tells which are modules.

// A treeEntry is a file, or something that could not or should not be entered.
type treeEntry struct {
	path       string
	resolved   string // absolute, and without links
	isRoot     bool
	isRegular  bool
	skipReason string
	err        error
}

// walk yields root if it is a file, and otherwise all that lies under it. It follows
// links, of which the output trees of some build systems consist, but only after
// everything else, so that libz.so.1.3 is met before libz.so.
func walk(root string) iter.Seq[treeEntry] {
	return func(yield func(treeEntry) bool) {
		w := &treeWalker{entered: map[string]bool{}, plain: []string{root}}
		for isRoot := true; len(w.plain)+len(w.links) > 0; isRoot = false {
			e, ok := w.visit(w.next(), isRoot)
			if ok && !yield(e) {
				return
			}
		}
	}
}

type treeWalker struct {
	top          string          // the root, resolved
	entered      map[string]bool // directories, resolved
	plain, links []string        // the paths that are yet to be visited
}

func (w *treeWalker) next() string {
	queue := &w.plain
	if len(w.plain) == 0 {
		queue = &w.links
	}
	path := (*queue)[0]
	*queue = (*queue)[1:]
	return path
}

// visit returns false for a directory of which there is nothing to say.
func (w *treeWalker) visit(path string, isRoot bool) (treeEntry, bool) {
	e := treeEntry{path: path, isRoot: isRoot}
	info, err := os.Stat(path)
	if !isRoot && leadsNowhere(err) {
		e.skipReason = "a link that leads nowhere"
		return e, true
	}
	if err == nil {
		e.resolved, err = resolve(path)
	}
	if err != nil {
		e.err = err
		return e, true
	}
	if isRoot {
		w.top = e.resolved
	}
	switch {
	case !info.IsDir():
		e.isRegular = info.Mode().IsRegular()
		return e, true
	case w.entered[e.resolved]:
		return e, false
	case !isRoot && contains(e.resolved, w.top):
		e.skipReason = "a link to a folder above the one that was given"
		return e, true
	}
	w.entered[e.resolved] = true
	e.err = w.enqueue(path)
	return e, e.err != nil
}

func (w *treeWalker) enqueue(dir string) error {
	entries, err := os.ReadDir(dir)
	if !os.IsPathSeparator(dir[len(dir)-1]) {
		dir += string(filepath.Separator)
	}
	for _, entry := range entries {
		path := dir + entry.Name() // Join would take a link out of "link/..", and mean another place
		if entry.Type()&fs.ModeSymlink != 0 {
			w.links = append(w.links, path)
		} else {
			w.plain = append(w.plain, path)
		}
	}
	return err
}

func leadsNowhere(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR)
}

func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	// The working directory may itself have been reached through a link.
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	dir, err = filepath.EvalSymlinks(dir)
	return filepath.Join(dir, path), err
}

func contains(dir, path string) bool {
	rest, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rest)
}

var libraryName = regexp.MustCompile(`\.so(\.[0-9]+)*$`)

// sniff tells from a file's first bytes whether it is to be examined. Any ELF file is
// that does not say that it is something else, so that damage shows as an error.
func sniff(path string) (verdict, error) {
	f, err := os.Open(path)
	if err != nil {
		return verdict{}, err
	}
	defer func() { _ = f.Close() }()
	var head [elf.EI_NIDENT + 2]byte // up to e_type; a shorter file leaves zeros
	if _, err := f.ReadAt(head[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return verdict{}, err
	}

	switch {
	case bytes.HasPrefix(head[:], []byte(elf.ELFMAG)):
	case bytes.HasPrefix(head[:], []byte("!<arch>\n")), bytes.HasPrefix(head[:], []byte("!<thin>\n")):
		return verdict{kind: "an archive, not a linked program or library"}, nil
	case libraryName.MatchString(path):
		return verdict{kind: "not an ELF file, though it is named like a library"}, nil
	default:
		return verdict{}, nil
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(head[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	switch elf.Type(order.Uint16(head[elf.EI_NIDENT:])) {
	case elf.ET_REL:
		return verdict{kind: "an object file, not a linked program or library"}, nil
	case elf.ET_CORE:
		return verdict{kind: "a core, which is diagnosed on its own"}, nil
	}
	return verdict{isModule: true}, nil
}
