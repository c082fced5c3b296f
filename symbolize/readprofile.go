package symbolize

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/google/pprof/profile"
)

// maxProfile is the limit on a profile once it is decompressed.
const maxProfile = 256 << 20

func readProfile(r io.Reader) (*profile.Profile, error) {
	content, _, err := Detect(r)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(content, maxProfile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxProfile {
		return nil, fmt.Errorf("the profile is larger than the limit of %d MiB", maxProfile>>20)
	}
	if bytes.HasPrefix(data, []byte(gzipMagic)) {
		// The parser would inflate this too, with no limit.
		return nil, errors.New("the profile is compressed twice")
	}
	isLegacy := isTextProfile(data) || isGperftoolsCPU(data)
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	if bytes.HasPrefix(data, []byte(jemallocMagic)) {
		data = fromJemalloc(data)
	}
	p, err := profile.ParseData(data)
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or no pprof profile (%w)", err)
	}
	// These formats have no length and no checksum, but end in a copy of /proc/PID/maps.
	hasFile := func(m *profile.Mapping) bool { return m.File != "" }
	if isLegacy && len(p.Location) > 0 && !slices.ContainsFunc(p.Mapping, hasFile) {
		return nil, errors.New("the profile is cut short: it has no list of mappings")
	}
	return p, nil
}

const jemallocMagic = "heap_v2/"

// fromJemalloc rewrites jemalloc's heap profile as gperftools', which package profile
// reads. The counts of single threads are left out.
//
//	heap_v2/524288
//	  t*: 3: 96 [0: 0]        heap profile: 3: 96 [0: 0] @ heap_v2/524288
//	  t0: 3: 96 [0: 0]
//	@ 0x7f01 0x5502
//	  t*: 1: 32 [0: 0]        1: 32 [0: 0] @ 0x7f01 0x5502
//	MAPPED_LIBRARIES:         MAPPED_LIBRARIES:
func fromJemalloc(data []byte) []byte {
	out := []byte("heap profile: ")
	var subject []byte // what the next total is of
	read := 0
	for line := range bytes.Lines(data) {
		text := bytes.TrimSpace(line)
		if total, ok := bytes.CutPrefix(text, []byte("t*:")); ok {
			out = fmt.Appendf(out, "%s @ %s\n", bytes.TrimSpace(total), subject)
			subject = nil
		} else if stack, ok := bytes.CutPrefix(text, []byte("@")); ok {
			subject = stack
		} else if read == 0 {
			subject = text
		} else if len(text) > 0 && text[0] != 't' {
			break // The mappings start here, or else damage that the parser will report.
		}
		read += len(line)
	}
	return append(out, data[read:]...)
}
