package objfile

import (
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"example.com/unspool/internal/base/binread"
)

var lazyDebug = NewLazy(findDebug)

// Debug returns the separate debug file, found by build ID, by .gnu_debuglink
// or by a Fetch. If there is none it returns nil, with an error if one was refused
// or if the module has lost the sections that might name one.
func (o *OpenModule) Debug() (*ELF, error) { return lazyDebug.Get(o) }

// Damage says why the module's own file has no sections, if it should have some.
// An image is not blamed, since as a rule only its segments were in memory.
func (o *OpenModule) Damage() error {
	if o.Main.location.path == "" {
		return nil
	}
	return o.Main.SectionErr
}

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

// findDebug looks where gdb does ("Separate Debug Files" in its manual).
func findDebug(o *OpenModule) (*ELF, error) {
	s := search{module: o}
	id := o.Main.BuildID
	if fetched := o.version.fetchedPaths().debug; fetched != "" {
		s.try(o.asDebugFile(hasBuildID(id)), onHost(fetched))
	}
	s.try(o.asDebugFile(hasBuildID(id)), o.suppliedDebugFiles()...)
	s.try(o.asDebugFile(hasBuildID(id)), o.store.buildIDPaths(o.sysroot, id, ".debug")...)
	if s.found == nil && o.Main.location.path != "" {
		if link, ok := readDebugLink(o.Main); ok {
			s.try(o.asDebugFile(link.check), o.debugLinkPaths(link.name)...)
		}
	}
	if s.found == nil {
		s.try(o.asDebugFile(hasBuildID(id)), o.store.looseDebug.find(id, asDebugInfo)...)
	}
	if s.found == nil && s.refused == nil {
		return nil, o.Damage()
	}
	return s.found, s.refused
}

// suppliedDebugFiles lists the user's files that may be o's debug file. A copy of the
// program with only symbols must not hide one with DWARF in a debug directory.
func (o *OpenModule) suppliedDebugFiles() []rootedPath {
	id := o.Main.BuildID
	supplied := o.store.supplied.find(id, asDWARF)
	if len(supplied) > 0 || slices.ContainsFunc(o.store.buildIDPaths(o.sysroot, id, ".debug"), exists) {
		return supplied
	}
	return o.store.supplied.find(id, asDebugInfo)
}

// asDebugFile extends a check of identity: a file that passes is readied for use as
// o's debug file, or refused if it cannot be.
func (o *OpenModule) asDebugFile(identify fileCheck) fileCheck {
	return func(f *ELF) error {
		if err := identify(f); err != nil {
			return err
		}
		if link, ok := readDebugLink(o.Main); ok {
			f.proof = &linkProof{crc: link.crc}
		}
		return f.alignWith(o.Main)
	}
}

// A gnuDebugLink is a .gnu_debuglink section.
type gnuDebugLink struct {
	from *ELF   // the file that holds the section
	name string // the debug file's name, with no directory
	crc  uint32 // the checksum of the whole debug file
}

func readDebugLink(f *ELF) (gnuDebugLink, bool) {
	data, _ := f.Section(".gnu_debuglink")
	r := binread.New(data)
	name := string(r.CString())
	r.Skip(paddingAfter(r.Pos(), 4))
	crc := r.U32()
	if r.Failed() || name == "" {
		return gnuDebugLink{}, false
	}
	// The file is untrusted, so its link may not lead out of the usual directories.
	return gnuDebugLink{from: f, name: filepath.Base(name), crc: crc}, true
}

// check prefers build IDs, which are as good a proof and spare reading the file.
func (l gnuDebugLink) check(f *ELF) error {
	if f.BuildID != "" && l.from.BuildID != "" {
		return checkBuildID(f.Path, f.BuildID, l.from.BuildID)
	}
	if crc := crc32.ChecksumIEEE(f.data); crc != l.crc {
		return fmt.Errorf("%s: %w: the file has CRC %08x, but the debug link of %s needs %08x",
			f.Path, ErrMismatch, crc, l.from.Path, l.crc)
	}
	return nil
}

// debugLinkPaths lists where the file that a debug link names may be, best first.
func (o *OpenModule) debugLinkPaths(name string) []rootedPath {
	main := o.Main.location
	dir := main.realDir()
	paths := []rootedPath{
		under(main.root, dir, name),
		under(main.root, dir, ".debug", name),
	}
	for _, root := range rootThenHost(o.sysroot) {
		for _, debugDir := range o.store.DebugDirs() {
			paths = append(paths, under(root, debugDir, dir, name), under(root, debugDir, name))
		}
	}
	return paths
}
