package perf

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// maxBuildIDsOfPath limits the files that a recording lists under one path.
const maxBuildIDsOfPath = 64

// files gives each mapping of a recording its module. choose.go has the rules.
type files struct {
	in        *source.Input
	header    *perfdata.Header
	recording fileStatus // the recording's own file, whose times are its start and end; zero if it has none
	opened    time.Time  // when reading began
	firstTime uint64     // of the first mapping that has a time
	cacheDir  string     // perf's build ID cache

	liveClock func() uint64 // reads the records' clock; nil unless they come straight from the kernel

	listedIDs   map[string][]string                // the recording's list of build IDs, by path
	mapped      map[string]map[fileKey]*mappedFile // the choices made so far, by path
	mappedCount int                                // how many there have been
	firstModule *module.Module

	sawOwnInode       bool // a recorded inode is one of this machine's
	warnedOfUnchecked bool

	// A pipe may list a build ID after the file was mapped, and that can change
	// its module. Each process's space is brought up to date at its next sample.
	revision int                            // how many such changes there have been
	revised  map[*module.Module]*mappedFile // keyed by the module that was replaced
}

// A fileKey tells apart the files that were mapped under one path.
type fileKey struct {
	inode   perfdata.Inode
	buildID string
}

// A mappedFile holds a file's module, and what is needed to choose it again.
type mappedFile struct {
	mmap           *perfdata.Mmap
	launchedByPerf bool // see addressSpace
	module         *module.Module

	// These are for a file that may have been written over; see rewritten.go.
	status      fileStatus     // zero unless only its inode vouches for the file at the path
	overwritten *module.Module // stands for its earlier contents
	warned      bool
}

func newFiles(in *source.Input, header *perfdata.Header, recording fileStatus) *files {
	return &files{
		in:        in,
		header:    header,
		recording: recording,
		opened:    time.Now(),
		cacheDir:  buildIDCacheDir(),
		listedIDs: map[string][]string{},
		revised:   map[*module.Module]*mappedFile{},
	}
}

// buildIDCacheDir returns where perf keeps copies of the files that it has sampled, or "".
func buildIDCacheDir() string {
	if dir := os.Getenv("PERF_BUILDID_DIR"); dir != "" {
		return dir
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".debug")
	}
	return ""
}

// cachePaths returns the path, if there can be one, at which perf's cache keeps a
// file. Its kind is "elf", "vdso" or "kallsyms".
func (f *files) cachePaths(id, kind string) []string {
	if f.cacheDir == "" || len(id) <= 2 || f.in.Options.Confine {
		return nil
	}
	return []string{filepath.Join(f.cacheDir, ".build-id", id[:2], id[2:], kind)}
}

// module returns the module of a mapping that has a file, or is the vDSO.
func (f *files) module(r *perfdata.Mmap, launchedByPerf bool) *module.Module {
	key := fileKey{r.Inode, r.BuildID}
	if f.firstTime == 0 {
		f.firstTime = r.Time
	}
	if file := f.mapped[r.Path][key]; file != nil && !f.isRewrittenSinceChoice(file) {
		return f.moduleAt(file, r)
	}
	// Start afresh now and then, so that an endless recording takes bounded memory.
	if f.mappedCount%source.MaxCachedModules == 0 {
		f.mapped = map[string]map[fileKey]*mappedFile{}
	}
	f.mappedCount++
	if f.mapped[r.Path] == nil {
		f.mapped[r.Path] = map[fileKey]*mappedFile{}
	}
	file := &mappedFile{mmap: r, launchedByPerf: launchedByPerf}
	file.module = f.chooseModule(file)
	f.mapped[r.Path][key] = file
	if f.firstModule == nil {
		f.firstModule = file.module
	}
	return f.moduleAt(file, r)
}

// addListedID takes in an entry of the recording's list of build IDs, and chooses
// again for the files that are already mapped from that path.
func (f *files) addListedID(path, id string) {
	ids := f.listedIDs[path]
	if id == "" || slices.Contains(ids, id) || len(ids) == maxBuildIDsOfPath {
		return
	}
	f.listedIDs[path] = append(ids, id)
	for _, file := range f.mapped[path] {
		m := f.chooseModule(file)
		if m != file.module {
			f.revised[file.module] = file
			file.module = m
			f.revision++
		}
	}
}

// onlyListedID returns the build ID listed for a path, if there is just one.
func (f *files) onlyListedID(path string) string {
	if ids := f.listedIDs[path]; len(ids) == 1 {
		return ids[0]
	}
	return ""
}

// revise returns space with the modules that later build IDs have changed.
func (f *files) revise(space *module.Space) *module.Space {
	for m := range space.All() {
		if file := f.revised[m.Module]; file != nil {
			m.Module = file.module
			space = space.Map(m)
		}
	}
	return space
}

// archOfFirst returns the architecture of the first file mapped, or zero.
func (f *files) archOfFirst() (arch machine.Arch) {
	if f.firstModule == nil {
		return 0
	}
	_ = bridge.HandleOf(f.firstModule).Use(func(o *objfile.OpenModule) error {
		arch = o.Main.Arch
		return nil
	})
	return arch
}

// isOfThisMachine reports whether the recording shows itself to be of this
// machine's files.
func (f *files) isOfThisMachine() bool {
	if f.in.Options.Confine {
		return false // it may only claim to be, and would then be led through /proc
	}
	return f.sawOwnInode || (f.header.Hostname != "" && f.namesThisMachine())
}

// isOfRunningKernel reports whether the recording is of the kernel that runs here.
// It goes by the best evidence that there is.
func (f *files) isOfRunningKernel() bool {
	if f.in.Options.Confine {
		return false
	}
	if id := f.onlyListedID(kernelName); id != "" && runningKernelBuildID() != "" {
		return objfile.BuildIDMatches(runningKernelBuildID(), id)
	}
	if f.header.Release != "" {
		return f.namesThisMachine()
	}
	return f.sawOwnInode
}

func (f *files) namesThisMachine() bool {
	name, release := thisMachine()
	return name == f.header.Hostname && release == f.header.Release
}
