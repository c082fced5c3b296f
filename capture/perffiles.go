package capture

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

const (
	// maxBuildIDsOfPath limits the files that a recording lists under one path.
	maxBuildIDsOfPath = 64
	maxVDSOSize       = 1 << 20
)

// perfFiles decides which file each mapping of a recording stands for.
//
// A build ID in a mapping's own record comes from the kernel and is right. One
// in the recording's list is only what perf found at that path afterwards: for
// a process that ran in a container and has exited, that is the host's file.
// So the list is held against the inode, which the kernel did record.
type perfFiles struct {
	in     *input
	header *perfdata.Header
	own    fileStatus // of the recording's file, whose times are its start and end; zero if unknown
	cache  string     // perf's build ID cache

	listed  map[string][]string // build IDs by path
	known   map[string]map[perfFileKey]*perfFile
	count   int // of known
	first   *module.Module
	matched bool // a recorded inode is this machine's
	warned  bool

	// A pipe may list a build ID after the file was mapped.
	revision int
	revised  map[*module.Module]*perfFile
}

type perfFileKey struct {
	inode   perfdata.Inode
	buildID string
}

type perfFile struct {
	mmap     *perfdata.Mmap
	launched bool // see perfImage
	module   *module.Module
}

func newPerfFiles(in *input, header *perfdata.Header, own fileStatus) *perfFiles {
	f := &perfFiles{
		in: in, header: header, own: own, cache: os.Getenv("PERF_BUILDID_DIR"),
		listed: map[string][]string{}, revised: map[*module.Module]*perfFile{},
	}
	if home, err := os.UserHomeDir(); f.cache == "" && err == nil {
		f.cache = filepath.Join(home, ".debug")
	}
	return f
}

// cached returns where perf's build ID cache keeps one kind of file, if anywhere.
func (f *perfFiles) cached(id, kind string) []string {
	if f.cache == "" || len(id) <= 2 {
		return nil
	}
	return []string{filepath.Join(f.cache, ".build-id", id[:2], id[2:], kind)}
}

// list takes in an entry of the recording's list of build IDs.
func (f *perfFiles) list(r *perfdata.BuildID) {
	ids := f.listed[r.Path]
	if r.ID == "" || slices.Contains(ids, r.ID) || len(ids) == maxBuildIDsOfPath {
		return
	}
	f.listed[r.Path] = append(ids, r.ID)
	for _, file := range f.known[r.Path] {
		if m := f.find(file.mmap, file.launched); m != file.module {
			f.revised[file.module], file.module = file, m
			f.revision++
		}
	}
}

// listedID returns the build ID listed for a path, if there is just one.
func (f *perfFiles) listedID(path string) string {
	if ids := f.listed[path]; len(ids) == 1 {
		return ids[0]
	}
	return ""
}

// revise returns space with the modules that later build IDs have changed.
func (f *perfFiles) revise(space *module.Space) *module.Space {
	for m := range space.All() {
		if file := f.revised[m.Module]; file != nil {
			m.Module = file.module
			space = space.Map(m)
		}
	}
	return space
}

// module returns the module of a mapping that has a file, or is the vDSO.
func (f *perfFiles) module(r *perfdata.Mmap, launched bool) *module.Module {
	key := perfFileKey{r.Inode, r.BuildID}
	if file := f.known[r.Path][key]; file != nil {
		return file.module
	}
	if f.count%rememberedModules == 0 {
		f.known = map[string]map[perfFileKey]*perfFile{}
	}
	if f.count++; f.known[r.Path] == nil {
		f.known[r.Path] = map[perfFileKey]*perfFile{}
	}
	m := f.find(r, launched)
	if f.known[r.Path][key] = (&perfFile{r, launched, m}); f.first == nil {
		f.first = m
	}
	return m
}

// arch returns the architecture of the first file mapped, or zero.
func (f *perfFiles) arch() (arch machine.Arch) {
	if f.first != nil {
		_ = bridge.HandleOf(f.first).Use(func(o *objfile.OpenModule) error { arch = o.Main.Arch; return nil })
	}
	return arch
}

func (f *perfFiles) find(r *perfdata.Mmap, launched bool) *module.Module {
	if r.Path == vdsoName {
		return f.vdso(r)
	}
	id, live, doubt := r.BuildID, "", error(nil)
	if id == "" {
		id, live, doubt = f.identify(r, launched)
	}
	f.offerExecutable(r.Path, id)
	ref := f.in.ref(r.Path, module.BuildID(id))
	if ref.Fallbacks = f.cached(id, "elf"); r.BuildID != "" {
		ref.Fallbacks = append(ref.Fallbacks, processRoot(r.PID)+r.Path)
	}
	switch {
	case len(ref.First) > 0 || ref.Root != "": // the user has said where it is
	case live != "":
		ref.First, ref.Root = []string{live}, processRoot(r.PID)
	case doubt != nil:
		return f.refuse(ref, doubt)
	}
	return f.in.module(ref)
}

// offerExecutable makes Options.Executable the main program of a recording that
// has nothing else to know it by, and whose first program is gone.
func (f *perfFiles) offerExecutable(path, id string) {
	exe := &f.in.exe
	if f.first != nil || exe.path == "" || id != "" || exe.matches(path, "") {
		return
	}
	if _, ok := statFile(f.in.opts.Root, path); !ok {
		exe.recorded = path
	}
}

func (f *perfFiles) refuse(ref objfile.Ref, err error) *module.Module {
	return bridge.ModuleOf(bridge.StoreOf(f.in.store).Failed(ref, err))
}

// identify finds the build ID of a mapping that has none of its own. If the
// process still runs, live may be a way to its very file. doubt says why this
// machine's file at that path must not be used.
func (f *perfFiles) identify(r *perfdata.Mmap, launched bool) (id, live string, doubt error) {
	listed := f.listed[r.Path]
	if r.Inode.Number == 0 {
		return f.among(listed, r.Path), "", nil
	}
	here, exists := statFile("", r.Path)
	if exists && here.is(r.Inode) {
		if f.matched = true; len(listed) == 0 && f.since(here.modified) {
			doubt = notTheFile{r.Path, "it was rewritten after the recording"}
		}
		return f.among(listed, r.Path), "", doubt
	}
	if !f.local() && (f.header.Hostname != "" || !exists || !here.onDevice(r.Inode)) {
		// Another machine's inodes say nothing.
		if exists && len(listed) == 0 && f.in.opts.Root == "" && !f.warned {
			f.warned = true
			f.in.warnf("the recording has no build ID for %s and may be from another machine, so this machine's files "+
				"are used unchecked: give a sysroot, or record with --buildid-mmap", r.Path)
		}
		return f.among(listed, r.Path), "", nil
	}
	if live := liveFile(r); live != "" {
		return f.buildIDAt(live), live, nil
	}
	// Could perf have read this file in place of the one that ran? Not if it is
	// younger than the recording. For perf's own command, only if it took that
	// one's place while perf ran.
	if exists && !f.since(here.created) && (!launched || here.created.After(f.own.created)) {
		hostID := f.buildIDAt(r.Path)
		listed = slices.DeleteFunc(slices.Clone(listed), func(id string) bool { return sameBuildID(hostID, id) })
	}
	if len(listed) == 1 {
		return listed[0], "", nil
	}
	if exists {
		doubt = notTheFile{r.Path, "the recording has another inode, so that one was in a container or has been replaced"}
	}
	return "", "", doubt
}

// notTheFile is a module.ErrMismatch that rests on other evidence than a build ID.
type notTheFile struct{ path, why string }

func (e notTheFile) Unwrap() error { return module.ErrMismatch }

func (e notTheFile) Error() string {
	return e.path + ": not the file that ran: " + e.why
}

// among picks, of the build IDs listed for a path, that of the file that is there.
func (f *perfFiles) among(listed []string, path string) string {
	if len(listed) == 0 {
		return ""
	}
	if len(listed) > 1 {
		here := f.buildIDAt(path)
		if i := slices.IndexFunc(listed, func(id string) bool { return sameBuildID(here, id) }); i >= 0 {
			return listed[i]
		}
	}
	return listed[0]
}

// sameBuildID allows for perf keeping only 20 bytes.
func sameBuildID(whole, recorded string) bool {
	return whole == recorded || len(recorded) == 40 && strings.HasPrefix(whole, recorded)
}

func (f *perfFiles) buildIDAt(path string) string {
	found, _ := openFile(f.in.module(objfile.Ref{Path: path})) // without a file there is no ID
	return found.BuildID
}

// since reports whether t is known to be after the recording.
func (f *perfFiles) since(t time.Time) bool {
	return !f.own.modified.IsZero() && t.After(f.own.modified)
}

// local reports whether the recording shows itself to be of this machine's files.
func (f *perfFiles) local() bool {
	name, release := thisMachine()
	return f.matched || name != "" && name == f.header.Hostname && release == f.header.Release
}

// runningKernel reports whether the recording is of the kernel that runs here.
func (f *perfFiles) runningKernel() bool {
	if id := f.listedID(kernelName); id != "" {
		if own := kernelBuildID(); own != "" {
			return sameBuildID(own, id)
		}
	}
	name, release := thisMachine()
	if f.header.Release == "" {
		return f.matched
	}
	return release == f.header.Release && name == f.header.Hostname
}

// vdso finds the image of the vDSO, which a recording does not hold.
func (f *perfFiles) vdso(r *perfdata.Mmap) *module.Module {
	id := r.BuildID
	if id == "" {
		id = f.listedID(vdsoName)
	}
	var images [][]byte
	for _, path := range f.cached(id, "vdso") {
		images = append(images, readPrefix(path, maxVDSOSize))
	}
	if own := ownVDSO(); id != "" || f.runningKernel() && uint64(len(own)) == r.Len {
		images = append(images, own)
	}
	for _, data := range images {
		if m := f.in.image(vdsoName, data); m != nil {
			if found, err := openFile(m); err == nil && (id == "" || sameBuildID(found.BuildID, id)) {
				return m
			}
		}
	}
	return f.refuse(objfile.Ref{Path: vdsoName, BuildID: id},
		fmt.Errorf("%s: %w: it is not this kernel's, nor in perf's build ID cache", vdsoName, fs.ErrNotExist))
}

// readPrefix returns what can be read of the first n bytes of a file.
func readPrefix(path string, n int64) []byte {
	file, err := objfile.OpenIn("", path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.LimitReader(file, n))
	return data
}
