package perftest

import (
	"bytes"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// A Recording is a header and records.
type Recording struct {
	Events                  []*Event
	Arch, Hostname, Release string   // each left out if empty
	BuildIDs                [][]byte // from BuildID
	Folder                  bool     // it is the header of a directory, as "perf record --threads" writes
	Records                 [][]byte
}

// Add appends records.
func (r *Recording) Add(records ...[]byte) { r.Records = append(r.Records, records...) }

// features returns the header's features by number, all but the build IDs.
func (r *Recording) features() map[int]buffer {
	names := buffer{}.u32(len(r.Events), attrSize)
	for _, e := range r.Events {
		names = append(names, e.attr()...).u32(1).counted(e.Name).u64(e.ID)
	}
	features := map[int]buffer{featureEventDesc: names, featureUnknown: buffer{}.u64(1, 2)}
	for n, s := range map[int]string{featureHostname: r.Hostname, featureOSRelease: r.Release, featureArch: r.Arch} {
		if s != "" {
			features[n] = buffer{}.counted(s)
		}
	}
	if slices.ContainsFunc(r.Records, isCompressed) {
		features[featureCompressed] = buffer{}.u32(0, 1, 1, 1, 1<<20) // version, zstd, level, ratio, buffer size
	}
	if r.Folder {
		features[featureDirFormat] = buffer{}.u64(1)
	}
	return features
}

func isCompressed(record []byte) bool {
	return record[0] == recordCompressed || record[0] == recordCompressed2
}

// File returns the recording in the file form.
func (r *Recording) File() []byte {
	const headerSize = 104
	var ids, attrs buffer
	for _, e := range r.Events {
		attrs = append(attrs, e.attr()...).u64(uint64(headerSize+len(ids)), 8)
		ids = ids.u64(e.ID)
	}
	features, data := r.features(), slices.Concat(r.Records...)
	if r.BuildIDs != nil {
		features[featureBuildID] = slices.Concat(r.BuildIDs...)
	}
	dataAt := headerSize + len(ids) + len(attrs)
	var set [4]uint64
	var table, contents buffer
	for _, n := range slices.Sorted(maps.Keys(features)) {
		set[n/64] |= 1 << (n % 64)
		table = table.u64(uint64(dataAt+len(data)+16*len(features)+len(contents)), uint64(len(features[n])))
		contents = append(contents, features[n]...)
	}
	header := buffer("PERFILE2").u64(headerSize, attrSize+16)
	header = header.u64(uint64(headerSize+len(ids)), uint64(len(attrs)))
	header = header.u64(uint64(dataAt), uint64(len(data)))
	header = header.u64(0, 0) // the event types, which perf no longer writes
	header = header.u64(set[:]...)
	return slices.Concat(header, ids, attrs, data, table, contents)
}

// Pipe returns the recording in the pipe form.
func (r *Recording) Pipe() []byte {
	b := buffer("PERFILE2").u64(16)
	for _, e := range r.Events {
		b = append(b, Record(recordHeaderAttr, 0, e.attr().u64(e.ID))...)
	}
	features := r.features()
	for _, n := range slices.Sorted(maps.Keys(features)) {
		b = append(b, Record(recordHeaderFeature, 0, append(buffer{}.u64(uint64(n)), features[n]...))...)
	}
	return slices.Concat(b, slices.Concat(r.BuildIDs...), slices.Concat(r.Records...))
}

// Compress wraps records as "perf record -z" does: in one zstd frame that is
// never finished, with the rounds left outside. A block ends after each
// blockSize bytes and a compressed record after each chunkSize, whatever they cut.
func Compress(records [][]byte, blockSize, chunkSize int, padded bool) (wrapped [][]byte) {
	var plain []byte
	var packed bytes.Buffer
	z, _ := zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<17))
	flush := func() {
		for block := range slices.Chunk(plain, blockSize) {
			_, _ = z.Write(block) // to memory
			_ = z.Flush()
		}
		for chunk := range slices.Chunk(packed.Bytes(), chunkSize) {
			if padded {
				wrapped = append(wrapped, Record(recordCompressed2, 0, slices.Concat(buffer{}.u64(uint64(len(chunk))), chunk, make([]byte, -len(chunk)&7))))
			} else {
				wrapped = append(wrapped, Record(recordCompressed, 0, chunk))
			}
		}
		plain = nil
		packed.Reset()
	}
	for _, record := range records {
		if bytes.Equal(record, Round()) {
			flush()
			wrapped = append(wrapped, record)
		} else {
			plain = append(plain, record...)
		}
	}
	flush()
	return wrapped
}
