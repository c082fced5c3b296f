package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"example.com/unspool/module"
)

// Open reads the core, perf.data or snapshot at path, which it recognizes by
// its content. The file may be compressed with gzip, zstd or xz, or be a pipe.
func Open(path string, store *module.Store, opts *Options) (*Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	in := newInput(path, store, opts)
	in.dir = folderOf(path)
	in.closers = append(in.closers, f)
	return in.open(f)
}

// NewReader is like Open for a stream. Snapshots and piped perf data are read
// as they arrive. A core is read to its end first, and what does not fit in
// 32 MiB is kept, compressed, in a temporary file. Relative paths in the input
// are relative to the working folder.
func NewReader(r io.Reader, store *module.Store, opts *Options) (*Reader, error) {
	name := "input"
	if opts != nil && opts.Name != "" {
		name = opts.Name
	}
	return newInput(name, store, opts).open(r)
}

// open makes the Reader, or closes the input.
func (in *input) open(r io.Reader) (*Reader, error) {
	format, src, err := in.openSource(r)
	if err != nil {
		return nil, errors.Join(in.named(err), in.close())
	}
	return &Reader{in: in, src: src, format: format}, nil
}

func (in *input) openSource(r io.Reader) (Format, source, error) {
	if err := in.findExecutable(); err != nil {
		return 0, nil, err
	}
	if f, ok := r.(*os.File); ok {
		info, err := f.Stat()
		if err == nil && info.IsDir() {
			src, err := openPerfFolder(in, f.Name())
			return PerfData, src, err
		}
		if at, _ := f.Seek(0, io.SeekCurrent); err == nil && info.Mode().IsRegular() && at == 0 && info.Size() > 0 {
			in.file, in.size, in.total = f, info.Size(), info.Size()
		}
	}
	in.stream = bufio.NewReaderSize(counter{r, &in.done}, streamBuffer)
	head, err := in.decompress()
	if err != nil {
		return 0, nil, err
	}
	var src source
	switch {
	case bytes.HasPrefix(head, []byte("\x7fELF")):
		src, err = openCore(in)
		return Core, src, err
	case bytes.HasPrefix(head, []byte("PERFILE2")):
		src, err = openPerf(in, head)
		return PerfData, src, err
	case looksLikeSnapshot(head):
		src, err = openSnapshot(in)
		return Snapshot, src, err
	}
	return 0, nil, foreign(head)
}

const streamBuffer = 64 << 10

func looksLikeSnapshot(head []byte) bool {
	text := bytes.TrimLeft(bytes.TrimPrefix(head, []byte("\ufeff")), " \t\r\n")
	return len(head) > 0 && (len(text) == 0 || text[0] == '{' && !bytes.HasPrefix(text, []byte("{\x00")))
}

// foreignKinds are the files that people mistake for captures.
var foreignKinds = []struct{ magic, kind string }{
	{"\xcf\xfa\xed\xfe", "a Mach-O file (only Linux ELF is supported)"},
	{"\xce\xfa\xed\xfe", "a Mach-O file (only Linux ELF is supported)"},
	{"\xfe\xed\xfa", "a Mach-O file (only Linux ELF is supported)"},
	{"\xca\xfe\xba\xbe", "a Mach-O universal file or Java class (only Linux ELF is supported)"},
	{"MZ", "a Windows PE file (only Linux ELF is supported)"},
	{"MDMP", "a minidump"},
	{"KDUMP", "a dump of the kernel"},
	{"2ELIFREP", "a recording of a big-endian machine"},
	{"PERFFILE", "a recording in perf's first format"},
	{"ProblemType:", "an Apport report (apport-unpack extracts its CoreDump)"},
	{"\x04\x22\x4d\x18", "compressed with lz4 (decompress it first)"},
	{"BZh", "compressed with bzip2 (decompress it first)"},
	{"PK\x03\x04", "a zip archive (unpack it first)"},
	{"\xff\xfe", "text in UTF-16 (a snapshot is UTF-8)"},
	{"\xfe\xff", "text in UTF-16 (a snapshot is UTF-8)"},
	{"{\x00", "text in UTF-16 (a snapshot is UTF-8)"},
	{"[", "a JSON array (a snapshot's objects follow one another with no brackets or commas)"},
}

func foreign(head []byte) error {
	if len(head) == 0 {
		return fmt.Errorf("empty, %w", ErrFormat)
	}
	for _, f := range foreignKinds {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return fmt.Errorf("%s, %w", f.kind, ErrFormat)
		}
	}
	return fmt.Errorf("%w: it starts with %+q", ErrFormat, head)
}
