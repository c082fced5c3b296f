package objfile

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"example.com/unspool/internal/base/binread"
)

var lazySupplement = NewLazy(findSupplement)

// Supplement returns the file to which dwz moved the DWARF that several programs
// share, as .gnu_debugaltlink or .debug_sup names it. It is nil, nil if there is
// no such link.
func (o *OpenModule) Supplement() (*ELF, error) { return lazySupplement.Get(o) }

func findSupplement(o *OpenModule) (*ELF, error) {
	withDWARF, _ := o.DWARF()
	if withDWARF == nil {
		return nil, nil
	}
	name, id := supplementLink(withDWARF)
	if name == "" && id == "" {
		return nil, nil
	}
	s := search{module: o}
	check := isSupplementWithID(id)
	if fetched := o.version.fetchedPaths().supplement; fetched != "" {
		s.try(check, onHost(fetched))
	}
	if strings.HasPrefix(name, "/") {
		s.try(check, rootedPath{o.sysroot, name}, onHost(name))
		// A tree of debug files may have been unpacked elsewhere.
		if _, inTree, ok := strings.Cut(name, "/lib/debug/"); ok {
			for _, dir := range o.store.DebugDirs() {
				s.try(check, onHost(filepath.Join(dir, inTree)))
			}
		}
		// Or the file may have been copied to lie beside the one that names it.
		name = filepath.Base(name)
	}
	from := withDWARF.location
	s.try(check, under(from.root, from.realDir(), name))
	s.try(check, o.store.buildIDPaths(o.sysroot, id, ".debug")...)
	s.try(check, o.store.supplied.find(id, asDebugInfo)...)
	if s.found == nil && s.refused == nil {
		return nil, fmt.Errorf("%s: its supplementary debug file %s (build ID %s): %w", withDWARF.Path, name, id, fs.ErrNotExist)
	}
	return s.found, s.refused
}

// supplementLink returns the name of f's supplementary file, and its build ID or
// checksum. Both are empty if f has none.
func supplementLink(f *ELF) (name, id string) {
	if link, _ := f.Section(".gnu_debugaltlink"); link != nil {
		r := binread.New(link)
		name = string(r.CString())
		return name, hex.EncodeToString(r.Rest())
	}
	sup := readDebugSup(f)
	if sup.isSupplement {
		return "", ""
	}
	return sup.name, sup.checksum
}

// isSupplementWithID goes by the checksum of a file in the form of DWARF 5, and
// by the build ID of one in GNU's older form.
func isSupplementWithID(id string) fileCheck {
	return func(f *ELF) error {
		if sup := readDebugSup(f); sup.isSupplement {
			return checkBuildID(f.Path, sup.checksum, id)
		}
		return checkBuildID(f.Path, f.BuildID, id)
	}
}

// A debugSup is a .debug_sup section (DWARF 5, 7.3.6). The supplementary file and
// the files that refer to it each have one, with the same checksum.
type debugSup struct {
	isSupplement   bool
	name, checksum string
}

// readDebugSup returns the zero value if f has no such section.
func readDebugSup(f *ELF) debugSup {
	const versionSize = 2
	data, _ := f.Section(".debug_sup")
	r := binread.At(data, versionSize)
	var sup debugSup
	sup.isSupplement = r.U8() != 0
	sup.name = string(r.CString())
	sup.checksum = hex.EncodeToString(r.Bytes(r.ULEB()))
	return sup
}
