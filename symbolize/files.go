package symbolize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// maxRemembered bounds each table that grows with the input, since a log may be
// followed for months. A full one is emptied.
const maxRemembered = 4096

// A finder turns the names and build IDs of an input into files.
type finder struct {
	opts       Options
	ownsStore  bool
	symbolizer *symbol.Symbolizer
	downloader *stacks.Downloader // nil if nothing is fetched
	executable *file              // nil if none was given
	files      map[module.Ref]*file
	warned     map[string]bool
}

// A file is a module that the input refers to.
type file struct {
	module   *module.Module
	name     string // as the input or the user gave it
	prepared bool   // what it lacks has been fetched
	used     bool   // the input has an address in it
}

// newFinder fails if the executable cannot be used. Otherwise it must be closed.
func newFinder(opts *Options) (*finder, error) {
	f := &finder{
		opts:   *cmp.Or(opts, &Options{}),
		files:  map[module.Ref]*file{},
		warned: map[string]bool{},
	}
	if f.opts.Store == nil {
		f.opts.Store, f.ownsStore = module.NewStore(nil), true
	}
	f.symbolizer = symbol.New(&symbol.Options{Names: f.opts.Names, CacheBytes: symbol.NoCache})
	if f.opts.Fetcher != nil {
		f.downloader = &stacks.Downloader{Fetcher: f.opts.Fetcher, Warn: f.opts.Warn}
	}
	if exe := f.opts.Executable; exe != "" {
		// The program is on the host, and its debug files may be under the root.
		ref := objfile.Ref{Path: exe, First: []string{exe}, Root: f.opts.Root}
		f.executable = &file{module: bridge.ModuleOf(bridge.StoreOf(f.opts.Store).Handle(ref)), name: exe}
		if _, err := f.executable.buildID(); err != nil {
			f.close()
			return nil, err
		}
	}
	return f, nil
}

func (f *finder) close() {
	if f.ownsStore {
		_ = f.opts.Store.Close() // Nothing was written to these files.
	}
}

// remember returns the one file that stands for ref.
func (f *finder) remember(ref module.Ref) *file {
	known := f.files[ref]
	if known != nil {
		return known
	}
	if len(f.files) == maxRemembered {
		clear(f.files)
	}
	known = &file{module: f.opts.Store.Module(ref), name: cmp.Or(ref.Path, string(ref.BuildID))}
	f.files[ref] = known
	return known
}

// withBuildID returns the file that has a build ID, wherever it turns out to be.
func (f *finder) withBuildID(name string, id module.BuildID) *file {
	if f.executable != nil && f.executable.hasBuildID(id) {
		return f.executable
	}
	return f.remember(module.Ref{Path: name, BuildID: id, Root: f.opts.Root})
}

// named returns the file of which only a path or a base name is known, or nil.
func (f *finder) named(name string) *file {
	if f.executable != nil && path.Base(name) == filepath.Base(f.opts.Executable) {
		return f.executable
	}
	found := f.atPath(name)
	var id module.BuildID
	if found != nil {
		id, _ = found.buildID() // Whoever uses the file reports its error.
	}
	// What the user has supplied comes before this host's file of that name.
	supplied := bridge.StoreOf(f.opts.Store).SuppliedBuildIDs(path.Base(name))
	switch {
	case f.executable != nil && f.executable.hasBuildID(id):
		return f.executable // It may be an unstripped copy.
	case len(supplied) == 0 || slices.Contains(supplied, string(id)):
		return found
	case len(supplied) == 1:
		return f.withBuildID(name, module.BuildID(supplied[0]))
	}
	f.warn(name, fmt.Errorf("%s: %d builds of it are at hand, and the input does not say which ran", name, len(supplied)))
	return nil
}

// atPath returns nil if there is no regular file at a path of the input.
func (f *finder) atPath(name string) *file {
	ref := module.Ref{Path: name, Root: f.opts.Root}
	if known := f.files[ref]; known != nil {
		return known
	}
	opened, err := objfile.OpenIn(ref.Root, ref.Path)
	if err != nil {
		return nil
	}
	_ = opened.Close()
	return f.remember(ref)
}

// asExecutable returns the user's executable if a file that was not found could be that.
func (f *finder) asExecutable(name string) *file {
	base := path.Base(name)
	isLibrary := strings.HasSuffix(base, ".so") || strings.Contains(base, ".so.")
	if isLibrary {
		return nil
	}
	return f.executable
}

// prepare fetches what a file lacks, the first time that it is about to be read.
func (f *finder) prepare(ctx context.Context, found *file) {
	if f.downloader != nil && !found.prepared {
		found.prepared = f.downloader.Prepare(ctx, found.module)
	}
}

// warn reports the first problem of the module with that name. Err may be nil, and
// an address that merely has no name is no problem.
func (f *finder) warn(name string, err error) {
	if err == nil || errors.Is(err, symbol.ErrNotFound) || f.opts.Warn == nil || f.warned[name] {
		return
	}
	if len(f.warned) == maxRemembered {
		clear(f.warned)
	}
	f.warned[name] = true
	f.opts.Warn(err)
}

// warnMissing reports a file that was not found. The kernel's own image is in no file.
func (f *finder) warnMissing(name string) {
	if !isVDSO(name) {
		f.warn(name, fmt.Errorf("%s: no such file; %w", name, stacks.ErrNoModule))
	}
}

// warnOfUnusedExecutable is for the end of the input.
func (f *finder) warnOfUnusedExecutable() {
	if exe := f.executable; exe != nil && !exe.used {
		f.warn(exe.name, fmt.Errorf("%s is not used: the input has no address in it, or is of another build", exe.name))
	}
}

// usable prepares a file and reports whether it can name code. If not, it warns.
func (f *finder) usable(ctx context.Context, found *file) bool {
	found.used = true
	f.prepare(ctx, found)
	_, err := found.buildID()
	if err != nil && !isVDSO(found.name) {
		f.warn(found.name, fmt.Errorf("%w; %w", err, stacks.ErrNoModule))
	}
	return err == nil
}

func isVDSO(name string) bool {
	return strings.Contains(name, "linux-vdso") || name == "[vdso]"
}

// use calls fn with the file that names the module's code, which may be an index.
func (f *file) use(fn func(*objfile.OpenModule)) error {
	return bridge.HandleOf(f.module).ForNames().Use(func(o *objfile.OpenModule) error {
		fn(o)
		return nil
	})
}

func (f *file) buildID() (id module.BuildID, err error) {
	err = f.use(func(o *objfile.OpenModule) { id = module.BuildID(o.Main.BuildID) })
	return id, err
}

func (f *file) hasBuildID(id module.BuildID) bool {
	own, _ := f.buildID()
	return own != "" && own == id
}

// parseBuildID returns "" for what is not hexadecimal, such as Go's own kind of ID.
func parseBuildID(text string) module.BuildID {
	text = strings.ToLower(text)
	if strings.Trim(text, "0123456789abcdef") != "" {
		return ""
	}
	return module.BuildID(text)
}

// isKnown reports whether a lookup has found anything to show.
func isKnown(locations []symbol.Location) bool {
	return locations[0].Function != "" || locations[0].File != "" || len(locations) > 1
}

// namedLoosely is the last resort for a name that [finder.named] has not found. It
// warns if it finds nothing either.
func (f *finder) namedLoosely(name string) *file {
	found := f.asExecutable(name)
	if found == nil {
		f.warnMissing(name)
	}
	return found
}

// identified returns the file with a name and a build ID, either of which may be
// empty. If it returns nil, it has warned.
func (f *finder) identified(name string, id module.BuildID) *file {
	if id != "" {
		return f.withBuildID(name, id)
	}
	if found := f.named(name); found != nil {
		return found
	}
	return f.namedLoosely(name)
}
