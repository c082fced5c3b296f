package minidump

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"path"
	"path/filepath"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// The sizes of the checksums that stand for a file without a build ID.
const (
	breakpadIDSize = 16
	lldbIDSize     = 4
)

// refOf says where to look for the file that a minidump has under a name and an ID.
func (p *placer) refOf(name, id string) objfile.Ref {
	mayBeChecksum := len(id) == 2*breakpadIDSize || len(id) == 2*lldbIDSize
	if mayBeChecksum {
		// If the file is not there, or is another, the ID stays and nothing else is believed.
		_ = bridge.HandleOf(p.in.Module(p.in.Ref(name, ""))).Use(func(o *objfile.OpenModule) error {
			if standsFor(id, o.Main) {
				id = o.Main.BuildID
			}
			return nil
		})
	}
	ref := p.in.Ref(name, module.BuildID(id))
	if !strings.Contains(name, "/") {
		ref.Fallbacks = p.libraryPaths(name)
	}
	return ref
}

// standsFor reports whether id is what Breakpad or lldb records of f in place of a
// whole build ID.
func standsFor(id string, f *objfile.ELF) bool {
	switch {
	case len(id) == 2*lldbIDSize:
		return f.BuildID == "" && id == hex.EncodeToString(lldbChecksum(f))
	case f.BuildID == "":
		return id == hex.EncodeToString(breakpadChecksum(f))
	}
	return strings.HasPrefix(f.BuildID+strings.Repeat("0", len(id)), id)
}

// breakpadChecksum folds the first page of .text, as HashElfTextSection in its file_id.cc does.
func breakpadChecksum(f *objfile.ELF) []byte {
	text := f.Stored(".text")
	if text == nil {
		return nil
	}
	// It reads whole blocks, and so past the end of a short section.
	size := min((text.Size+breakpadIDSize-1)&^(breakpadIDSize-1), source.PageSize)
	data := f.Bytes()[min(text.Offset, uint64(len(f.Bytes()))):]
	sum := make([]byte, breakpadIDSize)
	for i, b := range data[:min(size, uint64(len(data)))] {
		sum[i%breakpadIDSize] ^= b
	}
	return sum
}

// lldbChecksum is the CRC that ends the file's debug link, or else the file's own.
func lldbChecksum(f *objfile.ELF) []byte {
	if link, _ := f.Section(".gnu_debuglink"); len(link) > lldbIDSize {
		return link[len(link)-lldbIDSize:]
	}
	return binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(f.Bytes()))
}

var multiarchNames = map[machine.Arch]string{
	machine.AMD64:   "x86_64-linux-gnu",
	machine.ARM64:   "aarch64-linux-gnu",
	machine.RISCV64: "riscv64-linux-gnu",
}

// libraryPaths lists the usual places of a library that is known only by its DT_SONAME.
// A file there is used only if it has the build ID.
func (p *placer) libraryPaths(name string) (paths []string) {
	multiarch := multiarchNames[p.dump.Arch]
	dirs := []string{"/usr/lib/" + multiarch, "/lib/" + multiarch, "/usr/lib64", "/lib64", "/usr/lib", "/lib", "/usr/local/lib"}
	if path.IsAbs(p.mainProgram) {
		dirs = append(dirs, path.Dir(p.mainProgram), path.Join(p.mainProgram, "../../lib"))
	}
	options := &p.in.Options
	for _, dir := range dirs {
		// The fallbacks of a confined capture are under its root as they are.
		if options.Root != "" && !options.Confine {
			paths = append(paths, filepath.Join(options.Root, dir, name))
		}
		paths = append(paths, path.Join(dir, name))
	}
	return paths
}

// isVDSO knows the names that Breakpad, Crashpad and lldb give the vDSO.
func isVDSO(name string) bool {
	return name == "linux-gate.so" || name == "linux-vdso.so.1" || strings.HasPrefix(name, source.VDSOName)
}

// vdso returns the mapping of the vDSO. Few minidumps hold its bytes, but this machine's
// serves if it is of the same build.
func (p *placer) vdso(start, end uint64, id string) module.Mapping {
	m := module.Mapping{Start: start, End: end, Name: source.VDSOName}
	if ranges := p.dump.From(start); len(ranges) > 0 && ranges[0].Start <= start && ranges[0].End >= end {
		return p.in.VDSO(p.dump, start, end)
	}
	if id == "" {
		return m
	}
	if !p.in.Options.Confine {
		own, err := objfile.Parse(source.VDSOName, source.OwnVDSO())
		if err == nil && own.BuildID == id {
			m.Module = p.in.Image(source.VDSOName, own.Bytes())
			return m
		}
	}
	m.Module = p.in.Module(p.in.Ref(source.VDSOName, module.BuildID(id)))
	return m
}
