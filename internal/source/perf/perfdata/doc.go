// Package perfdata reads the recordings that "perf record" writes.
//
// A recording is a header, which describes its events, and a sequence of
// records. It comes in three forms: a file, with the header's features after
// the records; a pipe, where the header is records too; and a folder, with one
// more file of records for each of the kernel's ring buffers. In any of them
// the records may be wrapped in one zstd stream.
//
// Records are written a ring buffer at a time, so not in time order. A Reader
// sorts them in a bounded window, and yields the kinds that bear on stacks.
//
// The sources are the kernel's include/uapi/linux/perf_event.h and
// tools/perf/Documentation/perf.data-file-format.txt.
package perfdata
