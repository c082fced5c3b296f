package objfile

import (
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"example.com/unspool/internal/base/binread"
)

var (
	debugSlot      = NewLazy(findDebug)
	miniSlot       = NewLazy(unpackMini)
	supplementSlot = NewLazy(findSupplement)
)

// Debug returns the separate debug file, found by build ID, by .gnu_debuglink
// or by a Fetch. If there is none it returns nil, with an error if one was refused.
func (o *OpenModule) Debug() (*ELF, error) { return debugSlot.Get(o) }

// DWARF returns the file that holds .debug_info, or nil as Debug does.
func (o *OpenModule) DWARF() (*ELF, error) {
	if o.Main.Stored(".debug_info") != nil {
		return o.Main, nil
	}
	f, err := o.Debug()
	if f != nil && f.Stored(".debug_info") == nil {
		return nil, nil
	}
	return f, err
}

// Mini returns the ELF file inside .gnu_debugdata, or nil.
func (o *OpenModule) Mini() (*ELF, error) { return miniSlot.Get(o) }

// Supplement returns the file that .gnu_debugaltlink or .debug_sup names. It is
// nil, nil if there is no such link.
func (o *OpenModule) Supplement() (*ELF, error) { return supplementSlot.Get(o) }

// buildIDPlaces lists DIR/.build-id/xx/yyyy+suffix, under root and then on the
// host, whose files are safe to take because their build ID is checked.
func (s *Store) buildIDPlaces(root, id, suffix string) (places []place) {
	if len(id) < 4 || strings.Trim(id, "0123456789abcdef") != "" {
		return nil
	}
	for _, root := range roots(root) {
		for _, dir := range s.DebugDirs() {
			places = append(places, place{root, filepath.Join(dir, ".build-id", id[:2], id[2:]+suffix)})
		}
	}
	return places
}

func roots(root string) []string {
	if root == "" {
		return []string{""}
	}
	return []string{root, ""}
}

// folder returns the folder that really holds the file at p, as seen from its root.
func (p place) folder() string {
	if resolved, err := resolveIn(p.root, p.path); err == nil {
		return filepath.Dir(resolved)
	}
	return filepath.Dir(p.path)
}

// A search looks for a file that goes with an OpenModule.
type search struct {
	o       *OpenModule
	found   *ELF
	at      place
	refused error // why the first file that was there did not serve
}

// try takes the first of places whose file passes check, unless one was found before.
func (s *search) try(check func(*ELF) error, places ...place) {
	for _, p := range places {
		if s.found != nil {
			return
		}
		m, err := mapFile(p)
		if err == nil && m.id == s.o.source.id { // a link may name the file itself
			m.unmap()
			continue
		}
		if err == nil {
			if err = named(m.Path, Guard(func() error { return check(m.ELF) })); err == nil {
				s.found, s.at, s.refused = s.o.adopt(m), p, nil
				s.o.Charge(mappingCost)
				return
			}
			m.unmap()
		}
		if s.refused == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			s.refused = err
		}
	}
}

func hasBuildID(id string) func(*ELF) error {
	return func(f *ELF) error { return checkBuildID(f.Path, f.BuildID, id) }
}

// findDebug looks where gdb does ("Separate Debug Files" in its manual).
func findDebug(o *OpenModule) (*ELF, error) {
	s, id := search{o: o}, o.Main.BuildID
	if fetched := o.source.fetched.Load(); fetched != nil && fetched.debug != "" {
		s.try(hasBuildID(id), place{"", fetched.debug})
	}
	s.try(hasBuildID(id), o.store.buildIDPlaces(o.sysroot, id, ".debug")...)
	if s.found == nil && o.origin.path != "" {
		s.followDebugLink()
	}
	if s.found != nil {
		s.found.place = s.at
	}
	return s.found, s.refused
}

func (s *search) followDebugLink() {
	o := s.o
	link, _ := o.Main.Section(".gnu_debuglink")
	r := binread.New(link)
	name := string(r.CString())
	r.Skip(-uint64(r.Pos()) & 3)
	crc := r.U32()
	if r.Failed() || name == "" {
		return
	}
	name = filepath.Base(name)
	check := func(f *ELF) error {
		if f.BuildID != "" && o.Main.BuildID != "" { // as good a proof, without reading the file
			return checkBuildID(f.Path, f.BuildID, o.Main.BuildID)
		}
		if got := crc32.ChecksumIEEE(f.data); got != crc {
			return fmt.Errorf("%s: %w: the file has CRC %08x, but the debug link of %s needs %08x", f.Path, ErrMismatch, got, o.Main.Path, crc)
		}
		return nil
	}
	root, dir := o.origin.root, o.origin.folder()
	s.try(check, place{root, filepath.Join(dir, name)}, place{root, filepath.Join(dir, ".debug", name)})
	for _, root := range roots(o.sysroot) {
		for _, debugDir := range o.store.DebugDirs() {
			s.try(check, place{root, filepath.Join(debugDir, dir, name)}, place{root, filepath.Join(debugDir, name)})
		}
	}
}

// supplementLink returns the name and the build ID or checksum of the file to
// which dwz moved part of f.
func supplementLink(f *ELF) (name, id string) {
	if link, _ := f.Section(".gnu_debugaltlink"); link != nil {
		r := binread.New(link)
		return string(r.CString()), hex.EncodeToString(r.Rest())
	}
	if name, id, isSupplement := debugSup(f); !isSupplement {
		return name, id
	}
	return "", ""
}

// debugSup reads .debug_sup (DWARF 5, 7.3.6).
func debugSup(f *ELF) (name, checksum string, isSupplement bool) {
	data, _ := f.Section(".debug_sup")
	r := binread.At(data, 2)
	isSupplement = r.U8() != 0
	return string(r.CString()), hex.EncodeToString(r.Bytes(r.ULEB())), isSupplement
}

func findSupplement(o *OpenModule) (*ELF, error) {
	f, _ := o.DWARF()
	if f == nil {
		return nil, nil
	}
	name, id := supplementLink(f)
	if name == "" && id == "" {
		return nil, nil
	}
	check := func(sup *ELF) error {
		if _, checksum, ok := debugSup(sup); ok {
			return checkBuildID(sup.Path, checksum, id)
		}
		return checkBuildID(sup.Path, sup.BuildID, id)
	}
	s, from := search{o: o}, o.placeOf(f)
	if fetched := o.source.fetched.Load(); fetched != nil && fetched.supplement != "" {
		s.try(check, place{"", fetched.supplement})
	}
	if strings.HasPrefix(name, "/") {
		s.try(check, place{o.sysroot, name}, place{"", name})
		// A tree of debug files may have been unpacked elsewhere.
		if _, below, ok := strings.Cut(name, "/lib/debug/"); ok {
			for _, dir := range o.store.DebugDirs() {
				s.try(check, place{"", filepath.Join(dir, below)})
			}
		}
		name = filepath.Base(name)
	}
	s.try(check, place{from.root, filepath.Join(from.folder(), name)})
	s.try(check, o.store.buildIDPlaces(o.sysroot, id, ".debug")...)
	if s.found == nil && s.refused == nil {
		return nil, fmt.Errorf("%s: its supplementary debug file %s (build ID %s): %w", f.Path, name, id, fs.ErrNotExist)
	}
	return s.found, s.refused
}

func (o *OpenModule) placeOf(f *ELF) place {
	if f == o.Main {
		return o.origin
	}
	return f.place
}

// splitFiles remembers the .dwo and .dwp files that were looked for.
type splitFiles struct {
	mu    sync.Mutex
	files map[place]*ELF // nil for one that is not there
}

// Split yields the files that may hold a split unit: packages beside the
// program and its debug file, then the .dwo where it was compiled and beside the
// program. The caller checks the unit's ID.
func (o *OpenModule) Split(name, compDir string) iter.Seq[*ELF] {
	return func(yield func(*ELF) bool) {
		if o.origin.path == "" {
			return
		}
		root, dir := o.origin.root, o.origin.folder()
		places := []place{{root, o.origin.path + ".dwp"}, {root, filepath.Join(dir, filepath.Base(o.origin.path)+".dwp")}}
		if f, _ := o.DWARF(); f != nil && f != o.Main {
			places = append(places, place{f.place.root, strings.TrimSuffix(f.place.path, ".debug") + ".dwp"}, place{f.place.root, f.place.path + ".dwp"})
		}
		if strings.HasPrefix(name, "/") {
			places = append(places, place{root, name})
		} else {
			places = append(places, place{root, filepath.Join(compDir, name)}, place{root, filepath.Join(dir, name)})
		}
		for _, p := range append(places, place{root, filepath.Join(dir, filepath.Base(name))}) {
			if f := o.splitFile(p); f != nil && !yield(f) {
				return
			}
		}
	}
}

func (o *OpenModule) splitFile(p place) *ELF {
	o.splits.mu.Lock()
	defer o.splits.mu.Unlock()
	f, tried := o.splits.files[p]
	if !tried {
		s := search{o: o}
		s.try(func(*ELF) error { return nil }, p)
		if f = s.found; o.splits.files == nil {
			o.splits.files = map[place]*ELF{}
		}
		o.splits.files[p] = f
	}
	return f
}
