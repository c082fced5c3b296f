package objfile

import (
	"sync"
	"sync/atomic"
	"weak"
)

// A fileVersion is one version of one file. It outlives the file's eviction for
// as long as any Handle stands for it, so the file keeps its CodeIDs and what was
// fetched for it when it is opened again.
type fileVersion struct {
	id          fileID
	size        uint64
	buildID     string
	isDebugFile bool
	confinedTo  string // see versionKey
	fingerprint fingerprint
	stamp       inodeStamp
	digest      uint64 // see watch

	firstID atomic.Uint64                // the CodeID of the byte at offset 0
	open    atomic.Pointer[OpenModule]   // nil while the file is evicted
	fetched atomic.Pointer[fetchedFiles] // nil until a Fetch brings one

	detours sync.Map // from a key, such as mainDetour, to a *detour

	// opening is held to make an OpenModule and to record a fetched file, so that
	// there is only one module, and none that is older than fetched.
	opening sync.Mutex
}

// fetchedFiles holds the paths that a fetcher gave, or "" for each that it did not.
type fetchedFiles struct{ debug, supplement string }

func newFileVersion(id fileID, f *ELF) *fileVersion {
	v := &fileVersion{id: id, size: f.offsetCount(), buildID: f.BuildID, isDebugFile: f.DebugOnly}
	v.renewCodeIDs()
	return v
}

// renewCodeIDs gives the file's bytes IDs that no cache has seen.
func (v *fileVersion) renewCodeIDs() {
	v.firstID.Store(uint64(reserveCodeIDs(v.size)))
}

// pinOpen returns the file's OpenModule, pinned, or nil if it is not open.
func (v *fileVersion) pinOpen() *OpenModule {
	o := v.open.Load()
	if o == nil || !o.pin() {
		return nil
	}
	return o
}

func (v *fileVersion) fetchedPaths() fetchedFiles {
	if files := v.fetched.Load(); files != nil {
		return *files
	}
	return fetchedFiles{}
}

// hasContentsOf tells apart two versions that have one fileID. That happens
// because timestamps are coarse, and reproducible builds fix them.
func (v *fileVersion) hasContentsOf(m *mapping) bool {
	if v.digest != 0 && m.isCopied() {
		return v.digest == m.digest
	}
	if v.buildID == "" && v.stamp.hasUnexplainedChange(m.stamp) {
		return false
	}
	return v.buildID == m.BuildID && v.fingerprint == m.fingerprint
}

// A versionTable finds the fileVersion of a file on disk, without keeping it
// alive. The zero value is empty.
type versionTable struct {
	mu      sync.Mutex
	byID    map[versionKey]weak.Pointer[fileVersion]
	pruneAt int // the size at which dead entries are next dropped
}

// find returns the version that was last seen with that key, or nil.
func (t *versionTable) find(key versionKey) *fileVersion {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[key].Value()
}

// intern returns the one fileVersion of a mapped file, making it if need be.
func (t *versionTable) intern(m *mapping, key versionKey) *fileVersion {
	t.mu.Lock()
	defer t.mu.Unlock()
	if v := t.byID[key].Value(); v != nil && v.hasContentsOf(m) {
		return v
	}
	if len(t.byID) >= t.pruneAt {
		t.prune()
	}
	v := newFileVersion(m.id, m.ELF)
	v.confinedTo = key.confinedTo
	v.fingerprint, v.stamp, v.digest = m.fingerprint, m.stamp, m.digest
	t.byID[key] = weak.Make(v)
	return v
}

// closeDetours gives up the descriptors that the versions hold.
func (t *versionTable) closeDetours() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, pointer := range t.byID {
		if v := pointer.Value(); v != nil {
			v.closeDetours()
		}
	}
}

// prune drops the versions that have been collected. It next runs when the table
// has doubled, so its cost for each file is constant.
func (t *versionTable) prune() {
	const minGrowth = 64
	live := map[versionKey]weak.Pointer[fileVersion]{} // a map never shrinks in place
	for id, v := range t.byID {
		if v.Value() != nil {
			live[id] = v
		}
	}
	t.byID = live
	t.pruneAt = 2*len(live) + minGrowth
}
