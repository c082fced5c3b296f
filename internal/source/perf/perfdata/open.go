package perfdata

import (
	"errors"
	"fmt"
	"io"
)

// A File is one file of a recording.
type File struct {
	Name string // within a directory
	Data io.ReaderAt
	Size int64
}

// NewPipeReader reads a recording in the pipe form. warn is told of damage
// that reading got past, and of an end that came too soon.
func NewPipeReader(source io.Reader, warn func(error)) (*Reader, error) {
	in := newPipeInput(source)
	if err := in.require(pipeHeaderSize); err != nil {
		return nil, fmt.Errorf("%w: %w", errHeaderCut, err)
	}
	if !IsPipe(in.unread) {
		return nil, errors.New("not perf.data in the pipe form")
	}
	r := &Reader{warn: warn}
	r.addStream(&stream{outer: in})
	return r, in.skip(pipeHeaderSize)
}

// NewReader reads a recording from a file, in either form. Of a directory, that
// is the file named "data". warn is as for NewPipeReader.
func NewReader(f File, warn func(error)) (*Reader, error) {
	start, err := section{size: uint64(min(f.Size, fileHeaderSize))}.read(f)
	if err != nil {
		return nil, err
	}
	r := &Reader{warn: warn}
	if IsPipe(start) {
		r.addStream(&stream{outer: &fileInput{file: f.Data, pos: pipeHeaderSize, end: f.Size}})
		return r, nil
	}
	fh, err := parseFileHeader(start)
	if err != nil {
		return nil, err
	}
	if err := r.readEvents(f, &fh); err != nil {
		return nil, err
	}
	if fh.data.offset > uint64(f.Size) {
		return nil, errHeaderCut
	}
	r.Folder = fh.has(featureDirFormat)
	in := &fileInput{file: f.Data, pos: int64(fh.data.offset), end: f.Size}
	// perf writes the size, and the features, when it finishes. Without them the
	// records are taken to run to the end of the file.
	finished := fh.data.size > 0 && fh.data.within(f.Size)
	if finished {
		in.end = in.pos + int64(fh.data.size)
		err := r.readFeatures(f, &fh)
		if errors.Is(err, errHeaderCut) {
			err = errors.New("the recording is cut off after its last sample: build IDs and event names may be missing")
		}
		if err != nil {
			warn(err)
		}
	}
	r.addStream(&stream{name: f.Name, outer: in, cut: !finished})
	return r, nil
}

// AddFile adds one of a directory's files "data.0", "data.1" and so on. It must
// be called before Next.
func (r *Reader) AddFile(f File) {
	r.addStream(&stream{name: f.Name, outer: &fileInput{file: f.Data, end: f.Size}, ringBuffer: true})
}

func (r *Reader) addStream(s *stream) { r.streams = append(r.streams, s) }

// Close frees the decompressors. It closes no file.
func (r *Reader) Close() {
	for _, s := range r.streams {
		s.close()
	}
	r.streams = nil
}
