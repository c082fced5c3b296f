package perftest

// A Dump is a jitdump file. Each method appends a record.
type Dump []byte

// NewDump returns a header. V8 puts 0xdeadbeef in its padding.
func NewDump(padding uint32, flags uint64) Dump {
	const magic, version, size, x86, pid = 0x4a695444, 1, 40, 62, 1
	return Dump(buffer{}.u32(magic, version, size, x86, int(padding), pid).u64(0, flags))
}

// Record appends a record of any type.
func (d Dump) Record(kind int, time uint64, body []byte) Dump {
	return Dump(append(buffer(d).u32(kind, 16+len(body)).u64(time), body...))
}

// Load appends a JIT_CODE_LOAD.
func (d Dump) Load(time, addr, index uint64, name string, code []byte) Dump {
	return d.LoadBy(1, time, addr, index, name, code)
}

// LoadBy is Load for any process. The header is that of process 1.
func (d Dump) LoadBy(pid int, time, addr, index uint64, name string, code []byte) Dump {
	b := buffer{}.u32(pid, pid).u64(addr, addr, uint64(len(code)), index)
	return d.Record(jitCodeLoad, time, append(append(b, name+"\x00"...), code...))
}

// Move appends a JIT_CODE_MOVE.
func (d Dump) Move(time, from, to, size, index uint64) Dump {
	return d.Record(jitCodeMove, time, buffer{}.u32(1, 1).u64(to, from, to, size, index))
}

// A Line is a debug_entry.
type Line struct {
	Addr         uint64
	Line, Column int
	File         string
}

// Lines appends a JIT_CODE_DEBUG_INFO.
func (d Dump) Lines(time, addr uint64, lines ...Line) Dump {
	b := buffer{}.u64(addr, uint64(len(lines)))
	for _, l := range lines {
		b = append(b.u64(l.Addr).u32(l.Line, l.Column), l.File+"\x00"...)
	}
	return d.Record(jitCodeDebugInfo, time, b)
}

// Unwinding appends a JIT_CODE_UNWINDING_INFO.
func (d Dump) Unwinding(time uint64, data []byte, indexSize uint64) Dump {
	return d.Record(jitCodeUnwindingInfo, time, append(buffer{}.u64(uint64(len(data)), indexSize, 0), data...))
}
