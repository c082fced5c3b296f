package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/source/perf/perfdata"
)

// maxPerfFiles limits the files of a recording's folder, which has one for each CPU.
const maxPerfFiles = 1 << 14

// openPerf reads a recording that starts with head.
func openPerf(in *input, head []byte) (source, error) {
	if in.file == nil && perfdata.IsPipe(head) {
		records, err := perfdata.NewPipeReader(in.stream, in.warnOf)
		if err != nil {
			return nil, err
		}
		return newPerfSource(in, records, fileStatus{})
	}
	data, size, err := in.randomAccess(math.MaxInt64)
	if err != nil {
		return nil, err
	}
	records, err := perfdata.NewReader(perfdata.File{Data: data, Size: size}, in.warnOf)
	if err != nil {
		return nil, err
	}
	if records.Folder {
		in.warnf("this is only the header of a recording made with --threads: give the folder that holds it")
	}
	var status fileStatus
	if in.file != nil {
		status = statOpened(in.file)
	}
	return newPerfSource(in, records, status)
}

// openPerfFolder reads what "perf record --threads" writes.
func openPerfFolder(in *input, folder string) (source, error) {
	open := func(name string) (perfdata.File, error) {
		f, err := objfile.OpenIn("", filepath.Join(folder, name))
		if err != nil {
			return perfdata.File{}, err
		}
		in.closers = append(in.closers, f)
		info, err := f.Stat()
		if err != nil {
			return perfdata.File{}, err
		}
		in.total += info.Size()
		return perfdata.File{Name: name, Data: f, Size: info.Size()}, nil
	}
	main, err := open("data")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("a folder without perf's file \"data\", %w", ErrFormat)
	} else if err != nil {
		return nil, err
	}
	records, err := perfdata.NewReader(main, in.warnOf)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	if len(entries) > maxPerfFiles {
		return nil, fmt.Errorf("more than the limit of %d files", maxPerfFiles)
	}
	for _, entry := range entries {
		if number, ok := strings.CutPrefix(entry.Name(), "data."); ok && strings.Trim(number, "0123456789") == "" {
			f, err := open(entry.Name())
			if err != nil {
				return nil, err
			}
			records.AddFile(f)
		}
	}
	status, _ := statFile(folder, "data") // perf writes it first and last
	return newPerfSource(in, records, status)
}

func (in *input) warnOf(err error) { in.warnf("%w", err) }
