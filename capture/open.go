package capture

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core"
	"example.com/unspool/internal/source/minidump"
	"example.com/unspool/internal/source/perf"
	"example.com/unspool/internal/source/runtimes"
	"example.com/unspool/internal/source/snapshot"
	"example.com/unspool/module"
)

// fileKinds has a row for each kind of file that can be read. The comment of
// package internal/source says how to add one.
var fileKinds = []struct {
	magic  func(head []byte) bool // is given the first source.HeadSize bytes
	format Format
	open   func(*source.Input) (source.Source, error)
}{
	{startsWith(elf.ELFMAG), Core, core.Open},
	{startsWith(minidump.Magic), Minidump, minidump.Open},
	{startsWith(perf.Magic), PerfData, perf.Open},
	{snapshot.Recognize, Snapshot, snapshot.Open},
}

// foreignKinds are the files that people mistake for captures.
var foreignKinds = []struct {
	magic       func(head []byte) bool
	description string
}{
	{isExecutableFormat(objfile.MachO), "a Mach-O file (only Linux ELF is supported)"},
	{isExecutableFormat(objfile.MachOUniversal), "a Mach-O universal file or Java class (only Linux ELF is supported)"},
	{isExecutableFormat(objfile.PE), "a Windows PE file (only Linux ELF is supported)"},
	{startsWith("KDUMP"), "a dump of the kernel"},
	{startsWith("2ELIFREP"), "a recording of a big-endian machine"},
	{startsWith("PERFFILE"), "a recording in perf's first format"},
	{startsWith("ProblemType:"), "an Apport report (apport-unpack extracts its CoreDump)"},
	{startsWith("BZh"), "compressed with bzip2 (decompress it first)"},
	{startsWith("PK\x03\x04"), "a zip archive (unpack it first)"},
	{startsWith("\xff\xfe"), "text in UTF-16 (a snapshot is UTF-8)"},
	{startsWith("\xfe\xff"), "text in UTF-16 (a snapshot is UTF-8)"},
	{startsWith("{\x00"), "text in UTF-16 (a snapshot is UTF-8)"},
	{startsWith("["), "a JSON array (a snapshot's objects follow one another with no brackets or commas)"},
}

func startsWith(magic string) func([]byte) bool {
	return func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }
}

func isExecutableFormat(format objfile.Foreign) func([]byte) bool {
	return func(head []byte) bool { return objfile.ForeignFormat(head) == format }
}

// Open reads the core, minidump, perf.data or snapshot at path, which it recognizes by
// its content. The file may be compressed with gzip, zstd, xz or lz4, or be a pipe.
// Both store and opts may be nil.
func Open(path string, store *module.Store, opts *Options) (*Reader, error) {
	return OpenContext(context.Background(), path, store, opts)
}

// OpenContext is Open with a context, which lasts for as long as the Reader does.
// Once it has ended, opening and reading fail with its error, and so do reads of a
// core's memory.
func OpenContext(ctx context.Context, path string, store *module.Store, opts *Options) (*Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	in := newInput(path, store, opts)
	in.Dir = directoryOf(path)
	in.SetContext(ctx)
	in.CloseLater(f)
	// This wakes a read that waits on a pipe. A plain file has no deadlines, and needs none.
	stop := context.AfterFunc(ctx, func() { _ = f.SetReadDeadline(time.Now()) })
	in.CloseLater(stopper(stop))
	return openInput(in, f)
}

// NewReader is like Open for a stream. Snapshots and piped perf data are read
// as they arrive. A core or a minidump is read to its end first, and what does not fit in
// 32 MiB is kept, compressed, in a temporary file. Relative paths in the input
// are relative to the working directory.
func NewReader(r io.Reader, store *module.Store, opts *Options) (*Reader, error) {
	return NewReaderContext(context.Background(), r, store, opts)
}

// NewReaderContext is NewReader with a context, as in [OpenContext]. It cannot
// interrupt a call of r.Read.
func NewReaderContext(ctx context.Context, r io.Reader, store *module.Store, opts *Options) (*Reader, error) {
	return openInput(namelessInput(ctx, store, opts), r)
}

// NewReaderAt is like [NewReaderContext] for the first size bytes of r. Of a core or
// perf.data that is not compressed, it reads only what is needed and keeps no copy.
func NewReaderAt(ctx context.Context, r io.ReaderAt, size int64, store *module.Store, opts *Options) (*Reader, error) {
	in := namelessInput(ctx, store, opts)
	if size < 0 {
		return nil, in.Named(fmt.Errorf("a size of %d bytes", size))
	}
	whole := io.NewSectionReader(r, 0, size)
	in.SetWhole(whole, size)
	return openInput(in, whole)
}

// namelessInput returns the Input for a capture that has no path.
func namelessInput(ctx context.Context, store *module.Store, opts *Options) *source.Input {
	name := "input"
	if opts != nil && opts.Name != "" {
		name = opts.Name
	}
	in := newInput(name, store, opts)
	in.SetContext(ctx)
	if in.Options.Confine {
		in.Dir = "" // the working directory has nothing to do with it
	}
	return in
}

// A stopper is the result of context.AfterFunc, as an io.Closer.
type stopper func() bool

func (stop stopper) Close() error {
	stop()
	return nil
}

// directoryOf returns the directory that holds a file. For a path that stands for
// a file descriptor, that is the working directory.
func directoryOf(path string) string {
	isDescriptor := path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
	if isDescriptor {
		return source.Absolute(".")
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return source.Absolute(filepath.Dir(path))
}

// openInput makes the Reader of r, or closes the input.
func openInput(in *source.Input, r io.Reader) (*Reader, error) {
	format, src, err := openSource(in, r)
	if err != nil {
		return nil, errors.Join(in.Named(cmp.Or(in.Halted(), err)), in.Close())
	}
	if format == Snapshot {
		src = runtimes.Saved(in, src)
	} else if format != Core {
		runtimes.WarnOfNoHeap(in, format.String())
	}
	return newReader(in, format, src), nil
}

func openSource(in *source.Input, r io.Reader) (Format, source.Source, error) {
	if err := in.OpenExecutable(); err != nil {
		return 0, nil, err
	}
	if f, ok := r.(*os.File); ok && isDirectory(f) {
		src, err := perf.OpenDirectory(in, f.Name()) // no other capture is a directory
		return PerfData, src, err
	}
	head, err := in.SetReader(r)
	if err != nil {
		return 0, nil, err
	}
	for _, kind := range fileKinds {
		if kind.magic(head) {
			src, err := kind.open(in)
			return kind.format, src, err
		}
	}
	return 0, nil, formatError(head)
}

func isDirectory(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.IsDir()
}

// formatError says what an input is that is no capture.
func formatError(head []byte) error {
	if len(head) == 0 {
		return source.ErrEmpty
	}
	for _, kind := range foreignKinds {
		if kind.magic(head) {
			return fmt.Errorf("%s, %w", kind.description, ErrFormat)
		}
	}
	return fmt.Errorf("%w: it starts with %+q", ErrFormat, head)
}
