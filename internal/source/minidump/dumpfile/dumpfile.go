// Package dumpfile decodes the minidumps that Breakpad, Crashpad and lldb write of
// Linux programs.
//
// A minidump is a header, a directory of typed streams, and data to which those refer
// by its offset in the file, called an RVA. The layouts and their names are those of
// Breakpad's minidump_format.h. Whatever is missing or damaged costs only itself.
package dumpfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"

	"example.com/unspool/internal/base/binread"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/machine"
)

// Magic is how a minidump starts.
const Magic = "MDMP"

// Limits, each far above what a writer produces.
const (
	maxStreams     = 1 << 21 // lldb writes one for each thread that has stopped
	maxThreads     = 1 << 20
	maxModules     = 1 << 16
	maxRanges      = 1 << 21
	maxStreamBytes = 256 << 20
	maxStringBytes = 8 << 10 // PATH_MAX characters of UTF-16
	maxProblems    = 16
)

// A streamType is an MDStreamType.
type streamType uint32

const (
	threadListStream     streamType = 3
	moduleListStream     streamType = 4
	memoryListStream     streamType = 5
	exceptionStream      streamType = 6
	systemInfoStream     streamType = 7
	memory64ListStream   streamType = 9
	miscInfoStream       streamType = 15
	threadNameListStream streamType = 24
	linuxProcStatus      streamType = 0x47670004
	linuxCmdLine         streamType = 0x47670006
	linuxAuxv            streamType = 0x47670008
	linuxMaps            streamType = 0x47670009
)

// A File is a decoded minidump. It is the machine.Memory of the process.
type File struct {
	Arch    machine.Arch
	PID     int
	Name    string // of the process
	Command []string
	Entry   uint64 // the main program's entry point, or 0
	Threads []Thread
	Modules []Module
	// Maps is /proc/PID/maps, which Crashpad does not keep. MapsAreWhole is false if
	// it is missing, or has lost lines.
	Maps         []procmaps.Row
	MapsAreWhole bool
	Problems     []error // damage that was skipped

	r       io.ReaderAt
	size    uint64
	needed  uint64 // the size that the file would have if all that it refers to were there
	streams map[streamType][]location
	ranges  []Range // in order, and not overlapping
}

// A location is a part of the file.
type location struct{ rva, size uint64 }

// readLocation decodes an MDLocationDescriptor.
func readLocation(r *binread.Reader) location {
	size := uint64(r.U32())
	return location{rva: uint64(r.U32()), size: size}
}

// Read decodes the size bytes of r, but for the process's memory, which stays there.
func Read(r io.ReaderAt, size int64) (*File, error) {
	f := &File{r: r, size: uint64(size), streams: map[streamType][]location{}}
	for _, step := range []func() error{f.readDirectory, f.readSystem, f.readThreads, f.readModules, f.readMemory} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	f.readProcess()
	if f.isCutShort() {
		f.Problems = append(f.Problems, fmt.Errorf("the minidump is cut short: it has %d bytes of at least %d", f.size, f.needed))
	}
	return f, nil
}

func (f *File) isCutShort() bool { return f.needed > f.size }

// lacks returns the error for a minidump that cannot be read without what.
func (f *File) lacks(what string) error {
	if f.isCutShort() {
		return fmt.Errorf("the minidump is cut short after %d bytes, before its %s", f.size, what)
	}
	return fmt.Errorf("the minidump has no %s", what)
}

func (f *File) problemf(format string, args ...any) {
	if len(f.Problems) < maxProblems {
		f.Problems = append(f.Problems, fmt.Errorf(format, args...))
	}
}

// present returns how many bytes of l the file has, and notes if that is not all.
func (f *File) present(l location) uint64 {
	if l.size == 0 {
		return 0
	}
	f.needed = max(f.needed, l.rva+min(l.size, ^l.rva))
	return min(l.size, f.size-min(l.rva, f.size))
}

// read returns the bytes of l that the file has, up to a limit.
func (f *File) read(l location, limit uint64) []byte {
	data := make([]byte, min(f.present(l), limit))
	if len(data) == 0 {
		return nil
	}
	n, err := f.r.ReadAt(data, int64(l.rva))
	if n < len(data) {
		f.problemf("reading the minidump at offset %d: %w", l.rva, err)
	}
	return data[:n]
}

// stream returns the first stream of a type, or nil.
func (f *File) stream(t streamType) []byte {
	if len(f.streams[t]) == 0 {
		return nil
	}
	l := f.streams[t][0]
	if f.present(l) > maxStreamBytes {
		f.problemf("stream %#x of the minidump is read only up to the limit of %d MiB", uint32(t), maxStreamBytes>>20)
	}
	return f.read(l, maxStreamBytes)
}

// list returns the whole entries of a stream that is a count and an array.
func (f *File) list(t streamType, entrySize, limit uint64, what string) (binread.Reader, error) {
	const countSize, paddedCountSize = 4, 8
	r := binread.New(f.stream(t))
	if r.Len() < countSize {
		return binread.Reader{}, nil
	}
	count := uint64(r.U32())
	if count > limit {
		return binread.Reader{}, fmt.Errorf("the minidump has %d %s, more than the limit of %d", count, what, limit)
	}
	switch size := f.streams[t][0].size; {
	case size == paddedCountSize+count*entrySize: // some writers align the array
		r.Skip(paddedCountSize - countSize)
	case size < countSize+count*entrySize:
		f.problemf("the minidump's list of %d %s has room for only %d", count, what, (size-countSize)/entrySize)
	}
	count = min(count, uint64(r.Len())/entrySize)
	return binread.New(r.Bytes(count * entrySize)), nil
}

// text returns the MDString at rva, or as much of it as is within a limit in bytes.
func (f *File) text(rva, limit uint64) string {
	const lengthSize = 4
	length := f.read(location{rva, lengthSize}, lengthSize)
	if rva == 0 || len(length) < lengthSize {
		return ""
	}
	data := f.read(location{rva + lengthSize, uint64(binary.LittleEndian.Uint32(length))}, limit)
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = binary.LittleEndian.Uint16(data[2*i:])
	}
	text, _, _ := strings.Cut(string(utf16.Decode(units)), "\x00")
	return text
}

func (f *File) readDirectory() error {
	const headerSize, entrySize, version = 32, 12, 0xa793
	header := binread.New(f.read(location{0, headerSize}, headerSize))
	if header.Len() < headerSize {
		return f.lacks("directory")
	}
	header.Skip(uint64(len(Magic)))
	// The upper half of the version is the writer's own.
	if got := uint16(header.U32()); got != version {
		return fmt.Errorf("the minidump's header is damaged: its version is %#x, not %#x", got, version)
	}
	count := uint64(header.U32())
	if count > maxStreams {
		return fmt.Errorf("the minidump has %d streams, more than the limit of %d", count, maxStreams)
	}
	r := binread.New(f.read(location{uint64(header.U32()), count * entrySize}, maxStreamBytes))
	for r.Len() >= entrySize {
		t := streamType(r.U32())
		l := readLocation(&r)
		f.present(l)
		f.streams[t] = append(f.streams[t], l)
	}
	return nil
}

// Values of MDCPUArchitecture and of MDOSPlatform.
var (
	architectures      = map[uint16]machine.Arch{9: machine.AMD64, 12: machine.ARM64, 0x8003: machine.ARM64, 0x8006: machine.RISCV64}
	otherArchitectures = map[uint16]string{
		0: "32-bit x86", 1: "MIPS", 3: "PowerPC", 5: "32-bit Arm", 0x8001: "SPARC", 0x8002: "PowerPC", 0x8004: "MIPS", 0x8005: "32-bit RISC-V",
	}
	otherPlatforms = map[uint32]string{
		0: "Windows", 1: "Windows", 2: "Windows", 3: "Windows", 0x8101: "macOS", 0x8102: "iOS", 0x8202: "Solaris", 0x8206: "Fuchsia",
	}
)

// ErrForeign is wrapped by the error for a minidump of another system or processor.
var ErrForeign = errors.New("only those of Linux on x86-64, arm64 and riscv64 are supported")

// readSystem decodes MDRawSystemInfo.
func (f *File) readSystem() error {
	const platformAt, linux, android = 20, 0x8201, 0x8203
	r := binread.New(f.stream(systemInfoStream))
	processor := r.U16()
	r.Skip(platformAt - 2)
	platform := r.U32()
	if r.Failed() {
		return f.checkIsLinux()
	}
	if platform != linux && platform != android {
		return fmt.Errorf("a minidump from %s: %w", nameOr(otherPlatforms[platform], "platform", platform), ErrForeign)
	}
	f.Arch = architectures[processor]
	if f.Arch == 0 {
		return fmt.Errorf("a minidump for %s: %w", nameOr(otherArchitectures[processor], "processor", uint32(processor)), ErrForeign)
	}
	return nil
}

func nameOr(name, kind string, number uint32) string {
	if name == "" {
		return fmt.Sprintf("%s %#x", kind, number)
	}
	return name
}

// checkIsLinux does without the system's description, which Breakpad writes after the
// threads. A stream of /proc in the directory shows Linux, and a context the processor.
func (f *File) checkIsLinux() error {
	if f.streams[linuxMaps] == nil && f.streams[linuxProcStatus] == nil {
		return f.lacks("description of the system")
	}
	return nil
}
