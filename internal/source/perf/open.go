package perf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
)

// Magic starts a recording.
const Magic = "PERFILE2"

// maxFiles limits the files of a recording's directory, which has one for each CPU.
const maxFiles = 1 << 14

// Open returns the Source for an input that starts with Magic.
func Open(in *source.Input) (source.Source, error) {
	head, _ := in.Stream.Peek(source.HeadSize) // if it is short, the reader says so
	if in.Whole == nil && perfdata.IsPipe(head) {
		return openPipe(in)
	}
	data, size, err := in.RandomAccess()
	if err != nil {
		return nil, err
	}
	records, err := perfdata.NewReader(perfdata.File{Data: data, Size: size}, in.Warn)
	if err != nil {
		return nil, err
	}
	records.CheckInflated = in.CheckSize
	if records.Folder {
		in.Warnf("this is only the header of a recording made with --threads: give the folder that holds it")
	}
	var status fileStatus
	if in.File != nil {
		status = statOpened(in.File)
	}
	return newReplay(in, &records.Header, records, status)
}

// openPipe reads the records as they arrive.
func openPipe(in *source.Input) (source.Source, error) {
	records, err := perfdata.NewPipeReader(in.Stream, in.Warn)
	if err != nil {
		return nil, err
	}
	records.CheckInflated = in.CheckSize
	return newReplay(in, &records.Header, records, fileStatus{})
}

// OpenDirectory reads what "perf record --threads" writes: the file "data" with
// the header, and "data.0", "data.1" and so on with the samples. With --kcore there
// is a directory too, in which "data" may be all of the recording.
func OpenDirectory(in *source.Input, dir string) (source.Source, error) {
	in.Folder = dir
	header, err := openPart(in, "data")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("a folder without perf's file \"data\", %w", source.ErrFormat)
	}
	if err != nil {
		return nil, err
	}
	records, err := perfdata.NewReader(header, in.Warn)
	if err != nil {
		return nil, err
	}
	records.CheckInflated = in.CheckSize
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if len(entries) > maxFiles {
		return nil, fmt.Errorf("more than the limit of %d files", maxFiles)
	}
	for _, entry := range entries {
		if !isSampleFile(entry.Name()) {
			continue
		}
		part, err := openPart(in, entry.Name())
		if err != nil {
			return nil, err
		}
		records.AddFile(part)
	}
	// perf writes "data" first and last, so its times are the recording's.
	status, _ := statFile(dir, "data")
	return newReplay(in, &records.Header, records, status)
}

func isSampleFile(name string) bool {
	number, ok := strings.CutPrefix(name, "data.")
	return ok && strings.Trim(number, "0123456789") == ""
}

// openPart opens one file of a directory, and adds it to the input.
func openPart(in *source.Input, name string) (perfdata.File, error) {
	f, err := in.OpenPart(name)
	if err != nil {
		return perfdata.File{}, err
	}
	in.CloseLater(f)
	info, err := f.Stat()
	if err != nil {
		return perfdata.File{}, err
	}
	in.Total += info.Size()
	return perfdata.File{Name: name, Data: in.Watch(f), Size: info.Size()}, in.CheckSize(in.Total)
}
