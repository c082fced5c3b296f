package snapfile

import (
	"encoding/base64"
	"fmt"
	"strconv"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/machine"
)

// Append appends o to dst as one line. It refuses an object that a Decoder
// would refuse for its size.
func Append(dst []byte, o *Object) ([]byte, error) {
	if err := o.checkSize(); err != nil {
		return dst, err
	}
	e := encoder{append(dst, '{')}
	if o.IsProcess {
		e.int("snapshot", o.version())
		e.text("arch", o.Arch.String())
		e.int("keep_as", int64(o.KeepAs))
		e.int("based_on", int64(o.BasedOn))
		list(&e, "unmapped", o.Unmapped, e.span)
	}
	e.attributes(&o.Attributes)
	e.goroutine(o)
	e.cause(&o.Cause)
	list(&e, "mappings", o.Mappings, e.mapping)
	if o.Regs.Arch() != 0 {
		e.registers("regs", &o.Regs)
	}
	// A sample without registers must have "recorded", even if that is empty.
	if !o.IsProcess && (len(o.Recorded) > 0 || o.Regs.Arch() == 0) {
		e.recorded(o.Recorded)
	}
	list(&e, "symbols", o.Symbols, e.symbol)
	list(&e, "interpreted", o.Interpreted, e.interpreted)
	list(&e, "steps", o.Steps, e.step)
	list(&e, "memory", o.Memory, e.memoryRange)
	return append(e.buf, '}', '\n'), nil
}

// version returns the lowest version that can say what a process object does.
func (o *Object) version() int64 {
	if o.KeepAs != 0 || o.BasedOn != 0 {
		return versionSlots
	}
	return versionWhole
}

func (o *Object) checkSize() error {
	size := 0
	for _, m := range o.Memory {
		size += len(m.Data)
	}
	if size > MaxMemory {
		return fmt.Errorf("%d bytes of memory are more than a snapshot's limit of %d MiB in one object", size, MaxMemory>>20)
	}
	if n := max(len(o.Mappings), len(o.Unmapped), len(o.Memory), len(o.Recorded), len(o.Symbols), len(o.Interpreted)); n > MaxElements {
		return fmt.Errorf("%d elements are more than a snapshot's limit of %d in one array", n, MaxElements)
	}
	return nil
}

// An encoder builds one line of JSON. Optional values are left out when zero.
type encoder struct{ buf []byte }

// separate writes a comma unless an object or array has just begun.
func (e *encoder) separate() {
	if last := e.buf[len(e.buf)-1]; last != '{' && last != '[' {
		e.buf = append(e.buf, ',')
	}
}

func (e *encoder) raw(s string) { e.buf = append(e.buf, s...) }

// key starts a member. The format's keys need no escaping.
func (e *encoder) key(key string) {
	e.separate()
	e.raw(`"`)
	e.raw(key)
	e.raw(`":`)
}

func (e *encoder) hex(v uint64) {
	e.raw(`"0x`)
	e.buf = strconv.AppendUint(e.buf, v, 16)
	e.raw(`"`)
}

func (e *encoder) address(key string, v uint64) {
	e.key(key)
	e.hex(v)
}

func (e *encoder) int(key string, v int64) {
	if v != 0 {
		e.key(key)
		e.buf = strconv.AppendInt(e.buf, v, 10)
	}
}

// text writes a name, with U+FFFD for bytes that are not UTF-8.
func (e *encoder) text(key, s string) {
	if s != "" {
		e.quoted(key, s, textio.JSONEscapes{Unprintable: true})
	}
}

// path writes a path so that every byte of it can be read back.
func (e *encoder) path(key, s string) {
	e.quoted(key, s, textio.JSONEscapes{Unprintable: true, InvalidBytes: true})
}

func (e *encoder) quoted(key, s string, escapes textio.JSONEscapes) {
	e.key(key)
	e.string(s, escapes)
}

// string writes a string, cut to a length that a Decoder is sure to take.
func (e *encoder) string(s string, escapes textio.JSONEscapes) {
	// A byte that is not UTF-8 may be read back as the three of U+FFFD.
	const longest = MaxString / 3
	e.buf = escapes.AppendString(e.buf, s[:min(len(s), longest)])
}

// list writes an array of objects, unless it is empty.
func list[T any](e *encoder, key string, items []T, members func(*T)) {
	if len(items) == 0 {
		return
	}
	e.key(key)
	e.raw("[")
	for i := range items {
		e.separate()
		e.raw("{")
		members(&items[i])
		e.raw("}")
	}
	e.raw("]")
}

func (e *encoder) attributes(a *Attributes) {
	e.int("pid", int64(a.PID))
	e.int("tid", int64(a.TID))
	e.text("name", a.Name)
	e.int("signal", int64(a.Signal))
	e.int("time", a.Time)
	e.text("event", a.Event)
	if a.Weight != 0 {
		e.key("weight")
		e.buf = strconv.AppendUint(e.buf, a.Weight, 10)
	}
	if a.PACMask != 0 {
		e.address("pac_mask", a.PACMask)
	}
	e.flag("executed", a.Executed)
}

func (e *encoder) span(s *Span) {
	e.address("start", s.Start)
	e.address("end", s.End)
}

func (e *encoder) mapping(m *Mapping) {
	e.address("start", m.Start)
	e.address("end", m.End)
	e.address("offset", m.Offset)
	if m.Executable {
		e.text("perms", "r-xp")
	} else {
		e.text("perms", "r--p")
	}
	e.path("path", m.Path)
	if m.OriginalPath != "" {
		e.path("original_path", m.OriginalPath)
	}
	e.text("build_id", m.BuildID)
	if m.ByAddress {
		e.key("by_address")
		e.raw("true")
	}
}

func (e *encoder) registers(key string, regs *machine.Regs) {
	arch := regs.Arch()
	e.key(key)
	e.raw("{")
	e.address(pcName(arch), regs.PC())
	for r, v := range regs.All() {
		e.address(arch.RegName(r), v)
	}
	e.raw("}")
}

// recorded writes the addresses, and says which are exact only where a Decoder
// would not assume it.
func (e *encoder) recorded(addrs []Address) {
	asAssumed := true
	e.key("recorded")
	e.raw("[")
	for i, a := range addrs {
		e.separate()
		e.hex(a.PC)
		asAssumed = asAssumed && a.Exact == exactByDefault(addrs, i)
	}
	e.raw("]")
	if asAssumed {
		return
	}
	e.key("recorded_exact")
	e.raw("[")
	for i, a := range addrs {
		if a.Exact {
			e.separate()
			e.buf = strconv.AppendInt(e.buf, int64(i), 10)
		}
	}
	e.raw("]")
}

func (e *encoder) symbol(s *Symbol) {
	e.address("address", s.Addr)
	e.text("function", s.Function)
	e.text("linkage", s.Linkage)
	if s.Offset != 0 {
		e.address("offset", s.Offset)
	}
	e.text("file", s.File)
	e.int("line", int64(s.Line))
	e.int("column", int64(s.Column))
	e.int("start_line", int64(s.StartLine))
	e.flag("inlined", s.Inlined)
}

func (e *encoder) step(s *Step) {
	e.address("address", s.Addr)
	e.address("sp", s.SP)
	if s.Caller.Arch() != 0 {
		e.registers("caller", &s.Caller)
	}
	e.flag("interrupted", s.Interrupted)
}

func (e *encoder) memoryRange(b *machine.Bytes) {
	e.address("address", b.Addr)
	e.key("data")
	e.raw(`"`)
	e.buf = base64.StdEncoding.AppendEncode(e.buf, b.Data)
	e.raw(`"`)
}
