package objfile

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
)

// A detour is another way to a file that was found through /proc/PID. That path
// goes when the process exits, but the file may be needed again after an eviction.
type detour struct {
	id   fileID
	from rootedPath // where the file was found
	name string     // what it was called there
	path string     // a path of the host that leads to it
	held *os.File   // keeps path alive if the host has no name for the file; else nil
}

// mainDetour is the key of a module's own file among its detours. The others have
// their path inside the root, which is the same for every process.
const mainDetour = ""

// heldDescriptors counts the detours that hold a descriptor, in all Stores.
var heldDescriptors atomic.Int64

// descriptorShare is the part of the process's descriptors that detours may hold.
const descriptorShare = 4

// isOfProcess reports whether p leads through /proc.
func (p rootedPath) isOfProcess() bool {
	return strings.HasPrefix(p.root, "/proc/") || (p.root == "" && strings.HasPrefix(p.path, "/proc/"))
}

// newDetour returns a way to the file that was opened at p and named so, or nil.
// hostPath is where it is if its process sees the same files as we do.
func newDetour(p rootedPath, name, hostPath string, id fileID) *detour {
	d := &detour{id: id, from: p, name: name, path: hostPath}
	if info, err := os.Stat(hostPath); err == nil && fileIDOf(hostPath, info) == id.withImageAt(0) {
		return d
	}
	if uint64(heldDescriptors.Load()) >= descriptorLimit()/descriptorShare {
		return nil
	}
	f, _, err := openWithID(p)
	if err != nil {
		return nil
	}
	d.held, d.path = f, fmt.Sprintf("/proc/self/fd/%d", f.Fd())
	heldDescriptors.Add(1)
	// The File closes itself if it is dropped.
	runtime.AddCleanup(d, func(count *atomic.Int64) { count.Add(-1) }, &heldDescriptors)
	return d
}

// keepWayTo notes a detour to m, which was opened at p, if it needs one.
func (v *fileVersion) keepWayTo(key string, m *mapping, p rootedPath, hostPath string) {
	if !p.isOfProcess() {
		return
	}
	if strings.HasPrefix(hostPath, "/proc/") {
		hostPath = "" // it would go with the process too
	}
	d := v.detourTo(key)
	if d == nil || d.id != m.id {
		d = newDetour(p, m.Path, hostPath, m.id)
		if d == nil {
			return
		}
		v.detours.Store(key, d)
	}
	m.statPath = d.path
}

// detourTo returns nil if there is none.
func (v *fileVersion) detourTo(key string) *detour {
	value, _ := v.detours.Load(key)
	d, _ := value.(*detour)
	return d
}

// closeDetours gives up their descriptors.
func (v *fileVersion) closeDetours() {
	for _, value := range v.detours.Range {
		if d := value.(*detour); d.held != nil {
			_ = d.held.Close() // it was only read
		}
	}
	v.detours.Clear()
}

// mapRelated maps the file at p. If p led through a process that has exited, it
// takes the way that the file was reached before or, for a module that is one of
// the host's own files, the same path on the host.
func (o *OpenModule) mapRelated(p rootedPath) (*mapping, error) {
	m, err := mapFile(p)
	if err == nil || IsShortage(err) || !p.isOfProcess() {
		return m, err
	}
	if d := o.version.detourTo(p.path); d != nil {
		m, err = mapFile(onHost(d.path))
		if err == nil {
			m.Path = d.name
		}
		return m, err
	}
	main := o.version.detourTo(mainDetour)
	isHostFile := main != nil && main.held == nil
	if !isHostFile || p.root == "" || o.version.confinedTo != "" {
		return nil, err
	}
	if _, rootErr := os.Stat(p.root); rootErr == nil {
		return nil, err // the process still runs, and has no such file
	}
	return mapFile(onHost(p.path))
}

// openByDetour returns the pinned OpenModule of a file that no candidate leads to
// any more. It returns nil, nil if there is no detour.
func (h *Handle) openByDetour() (*OpenModule, error) {
	version := h.version.Load()
	if version == nil {
		return nil, nil
	}
	d := version.detourTo(mainDetour)
	if d == nil {
		return nil, nil
	}
	m, err := mapImage(onHost(d.path), h.ref.ImageAt)
	if err != nil {
		return nil, err
	}
	m.Path = d.name
	return h.openMappingAt(m, d.from)
}
