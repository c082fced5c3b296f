package perfdata

import (
	"bytes"
	"encoding/hex"

	"example.com/unspool/internal/base/binread"
)

// parseRecord decodes any of the kernel's records but a sample. It returns nil
// for a type that has no bearing on stacks. The fields of each literal stand in
// the record's order, which is the order in which they are read.
func parseRecord(h recordHeader, r *binread.Reader) Record {
	switch h.kind {
	case recordMmap, recordMmap2:
		return parseMmap(h, r)
	case recordComm:
		return &Comm{
			PID:  readPID(r),
			TID:  readPID(r),
			Name: string(r.CString()),
			Exec: h.misc&miscCommExec != 0,
		}
	case recordFork:
		return &Fork{
			PID:       readPID(r),
			ParentPID: readPID(r),
			TID:       readPID(r),
			ParentTID: readPID(r),
			Time:      r.U64(),
			// perf sets this flag on the records that it makes up for running threads.
			Existing: h.misc&miscForkExec != 0,
		}
	case recordExit:
		pid := readPID(r)
		r.Skip(4) // ppid
		return &Exit{PID: pid, TID: readPID(r)}
	case recordLost:
		r.Skip(8) // id
		return &Lost{Records: r.U64()}
	case recordLostSamples:
		if h.misc&miscLostSamplesBPF != 0 {
			// The user's own filter dropped these.
			return nil
		}
		return &Lost{Samples: r.U64()}
	case recordKsymbol:
		return parseKsymbol(r)
	case recordCallchainDeferred:
		cookie := r.U64()
		count := r.U64()
		return &deferredCallchain{cookie: cookie, chain: appendWords(nil, r, count)}
	}
	return nil
}

// parseMmap decodes PERF_RECORD_MMAP, or PERF_RECORD_MMAP2, which adds the
// file's identity and the protection.
func parseMmap(h recordHeader, r *binread.Reader) *Mmap {
	m := &Mmap{Mode: h.mode(), Exec: h.misc&miscMmapData == 0}
	m.PID = readPID(r)
	r.Skip(4) // tid
	m.Start = r.U64()
	m.Len = r.U64()
	m.Offset = r.U64()
	if h.kind == recordMmap2 {
		if h.misc&miscMmapBuildID != 0 {
			size := int(r.U8())
			r.Skip(3) // reserved
			m.BuildID = formatBuildID(r.Bytes(buildIDSize), size)
		} else {
			m.Inode = Inode{Major: r.U32(), Minor: r.U32(), Number: r.U64(), Generation: r.U64()}
		}
		// perf leaves the protection zero in the kernel mappings it makes up.
		if prot := r.U32(); prot != 0 {
			m.Exec = prot&protExec != 0
		}
		r.Skip(4) // flags
	}
	m.Path = string(r.CString())
	return m
}

func parseKsymbol(r *binread.Reader) *Ksymbol {
	k := &Ksymbol{Start: r.U64(), Len: uint64(r.U32())}
	r.Skip(2) // ksym_type
	k.Removed = r.U16()&ksymbolFlagsUnregister != 0
	k.Name = string(r.CString())
	return k
}

// parseBuildID decodes a perf_record_header_build_id.
func parseBuildID(h recordHeader, r *binread.Reader) *BuildID {
	r.Skip(4) // pid
	id := r.Bytes(buildIDSize)
	size := int(r.U8())
	r.Skip(3) // reserved
	if h.misc&miscBuildIDSize == 0 {
		size = guessBuildIDSize(id)
	}
	return &BuildID{Mode: h.mode(), ID: formatBuildID(id, size), Path: paddedString(r.Rest())}
}

// guessBuildIDSize returns the size of an ID that was padded with zeros, as all
// were before Linux 5.11. Linkers make 8, 16 or 20 bytes.
func guessBuildIDSize(padded []byte) int {
	switch significant := len(bytes.TrimRight(padded, "\x00")); {
	case significant > 16:
		return buildIDSize
	case significant > 8:
		return 16
	case significant > 0:
		return 8
	}
	return 0
}

// formatBuildID returns at most size bytes of id in hexadecimal.
func formatBuildID(id []byte, size int) string { return hex.EncodeToString(id[:min(size, len(id))]) }
