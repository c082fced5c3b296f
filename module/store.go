package module

import (
	"io"
	"unsafe"

	"example.com/unspool/internal/elf/objfile"
)

// A Ref names a file by path, build ID or both. Given both, a file with
// another build ID is never used. With a Root, a file outside it is used only
// if its build ID is the one named.
type Ref struct {
	Path    string
	BuildID BuildID
	Root    string // sysroot or /proc/PID/root; per Ref, as containers differ
}

// Options configure a Store.
type Options struct {
	// Files lists files and directories that hold programs, libraries, debug files and
	// indexes, at any depth and under any name. They are matched by build ID, and add
	// to the usual places. They are listed once, when a module is first used; for files
	// that arrive later, use a [Fetcher]. See also [Store.FileWarnings].
	Files []string
	// DebugDirs are where debug files are looked for. Nil means /usr/lib/debug.
	DebugDirs []string
	// IndexDirs are where indexes are looked for, at the paths that [IndexPath] gives.
	// An index names a module's code in place of its symbols and DWARF, even if the
	// file itself is missing. One that was made without a debug file that is now at
	// hand is passed over.
	IndexDirs []string
	// MaxBytes is a soft limit on parsed tables and copies of small files, past which the least recently
	// used files are closed, to be opened again on demand. The file in use is
	// always kept. Zero means 1 GiB. See also [NoLimit].
	MaxBytes int64
}

// NoLimit is the [Options.MaxBytes] of a Store that keeps every file open until it
// is closed: it lifts the limit of 16,384 open files too. Any negative value does the same.
const NoLimit = -1

// A Store shares one parsed copy of each file among all address spaces. Files
// are told apart by identity on disk: a build ID verifies and locates, but
// stripped and unstripped copies have the same one.
// It is safe for concurrent use, Close included.
type Store struct {
	_ objfile.Store // the only field, as package bridge and the method files convert pointers
}

// NewStore returns an empty Store.
func NewStore(opts *Options) *Store {
	if opts == nil {
		opts = &Options{}
	}
	files := objfile.NewStore(opts.DebugDirs, opts.MaxBytes)
	files.SetFiles(opts.Files)
	files.SetIndexDirs(opts.IndexDirs)
	return (*Store)(unsafe.Pointer(files))
}

// IndexPath returns the path at which a Store looks for the index of a build ID, if
// dir is among its IndexDirs. It returns "" if id is empty or not a build ID.
func IndexPath(dir string, id BuildID) string { return objfile.IndexPath(dir, string(id)) }

// files returns the Store inside s. Unlike the address of a field it is nil for a
// nil Store, whose modules then report an error on use.
func (s *Store) files() *objfile.Store { return (*objfile.Store)(unsafe.Pointer(s)) }

// Module returns a new handle without touching the disk. Errors surface on use.
func (s *Store) Module(ref Ref) *Module {
	handle := s.files().Handle(objfile.Ref{Path: ref.Path, BuildID: string(ref.BuildID), Root: ref.Root})
	return moduleOf(handle)
}

// Image returns a module for an ELF image that has no file, such as a vDSO. r
// must stay readable for as long as the module is used.
func (s *Store) Image(name string, r io.ReaderAt, size int64) *Module {
	return moduleOf(s.files().Image(name, r, size))
}

// FileWarnings returns an error for each of [Options.Files] that could not be searched
// in full, or that has matched no module so far. Call it when the work is done.
func (s *Store) FileWarnings() []error { return s.files().FileWarnings() }

// Close releases all files, each as soon as the calls that use it have returned.
func (s *Store) Close() error {
	s.files().Close()
	return nil
}
