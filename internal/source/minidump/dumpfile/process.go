package dumpfile

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"strings"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/source/procmaps"
)

// A Module is a file that the process had loaded.
type Module struct {
	// Base is where its first segment was. Size cannot be relied on: lldb gives that
	// of the first segment, and Breakpad stops after the code.
	Base, Size uint64
	Name       string // a path; Crashpad gives a library's DT_SONAME
	// ID is in hexadecimal. It is the build ID if the file has one. Otherwise it is
	// empty, or a checksum.
	ID string
}

func (f *File) readModules() error {
	const moduleSize, nameAt, codeViewAt = 108, 20, 76 // of MDRawModule
	list, err := f.list(moduleListStream, moduleSize, maxModules, "modules")
	for list.Len() > 0 {
		entry := list.Bytes(moduleSize)
		r := binread.New(entry)
		m := Module{Base: r.U64(), Size: uint64(r.U32())}
		r = binread.At(entry, nameAt)
		m.Name = f.text(uint64(r.U32()), maxStringBytes)
		r = binread.At(entry, codeViewAt)
		codeView := readLocation(&r)
		// A part of an ID matches nothing, and without one any file would be believed.
		if f.present(codeView) == codeView.size {
			m.ID = f.readID(codeView)
			f.Modules = append(f.Modules, m)
		}
	}
	return err
}

// readID decodes a CodeView record: MDCVInfoELF, or the MDCVInfoPDB70 into which old
// versions of Breakpad put a build ID's first 16 bytes.
func (f *File) readID(l location) string {
	const signatureSize, maxBuildID, guidSize = 4, 64, 16
	data := f.read(l, signatureSize+maxBuildID)
	id, isELF := bytes.CutPrefix(data, []byte("LEpB"))
	if !isELF {
		guid, isPDB := bytes.CutPrefix(data, []byte("RSDS"))
		if !isPDB || len(guid) < guidSize {
			return ""
		}
		id = guid[:guidSize]
	}
	if len(bytes.Trim(id, "\x00")) == 0 {
		return ""
	}
	return hex.EncodeToString(id)
}

// readProcess decodes the streams that are copies of files in /proc, and MDRawMiscInfo.
func (f *File) readProcess() {
	for line := range bytes.Lines(f.stream(linuxProcStatus)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), ":\t")
		switch key {
		case "Name":
			f.Name = value
		case "Tgid": // Breakpad copies the status of the thread that crashed
			f.PID, _ = strconv.Atoi(value)
		}
	}
	const hasProcessID = 1 // MD_MISCINFO_FLAGS1_PROCESS_ID
	misc := binread.At(f.stream(miscInfoStream), 4)
	if flags, pid := misc.U32(), misc.U32(); flags&hasProcessID != 0 && pid != 0 {
		f.PID = int(pid)
	}

	const maxCommandBytes = 1 << 20
	command := f.stream(linuxCmdLine)
	if command = bytes.TrimRight(command[:min(len(command), maxCommandBytes)], "\x00"); len(command) > 0 {
		f.Command = strings.Split(string(command), "\x00")
	}

	const atEntry = 9
	for auxv := binread.New(f.stream(linuxAuxv)); auxv.Len() >= 16; {
		if tag, value := auxv.U64(), auxv.U64(); tag == atEntry {
			f.Entry = value
		}
	}
	f.readMaps()
}

func (f *File) readMaps() {
	text := f.stream(linuxMaps)
	if len(text) == 0 {
		return
	}
	f.MapsAreWhole = uint64(len(text)) == f.streams[linuxMaps][0].size
	if !f.MapsAreWhole {
		text = text[:bytes.LastIndexByte(text, '\n')+1] // a part of a path names another file
	}
	for row, err := range procmaps.Rows(bytes.NewReader(bytes.TrimRight(text, "\x00"))) {
		if err != nil {
			f.MapsAreWhole = false
			f.problemf("the minidump's list of mappings: %w", err)
			return
		}
		f.Maps = append(f.Maps, row)
	}
}
