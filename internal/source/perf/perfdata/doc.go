// Package perfdata reads the recordings that "perf record" writes.
//
// A recording is a header, which describes its events, and a sequence of
// records. It comes in three forms: a file, with the header's features after
// the records; a pipe, where the header is records too; and a directory, with one
// more file of records for each of the kernel's ring buffers. In any of them
// the records may be wrapped in one zstd stream.
//
// A record passes through four stages on its way out of [Reader.Next]:
//
//  1. An input gives views of the bytes of a file or a pipe (input.go).
//  2. A stream cuts those into records, and unwraps compressed ones (stream.go).
//  3. The Reader decodes the kinds that bear on stacks (ingest.go).
//  4. A queue holds each until no older one can come (order.go). perf writes a
//     ring buffer at a time, so the file is not in time order.
//
// The sources are the kernel's include/uapi/linux/perf_event.h and
// tools/perf/Documentation/perf.data-file-format.txt. A constant has the name
// that it has there: sampleRegsUser is PERF_SAMPLE_REGS_USER.
package perfdata
