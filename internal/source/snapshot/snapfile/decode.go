package snapfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"example.com/unspool/machine"
)

// A Decoder reads the objects of a snapshot one at a time.
type Decoder struct {
	scanner
	process Object // the arch and attributes that samples inherit
	obj     Object

	arena    []byte // the bytes of obj.Memory
	ends     []int  // where each range ends in arena
	exact    []uint64
	textSize int
	regs     registerNames
}

// NewDecoder returns a Decoder that reads r.
func NewDecoder(r io.Reader) *Decoder {
	return &Decoder{scanner: scanner{r: r, buf: make([]byte, 0, bufferSize), line: 1}}
}

// Next returns the next object, or io.EOF. The object and its slices are reused
// by the next call, but for the memory of a process, which the caller may keep.
func (d *Decoder) Next() (*Object, error) {
	more, err := d.more()
	if err == nil && !more {
		return nil, io.EOF
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", d.line, err)
	}
	first := d.line
	d.reset()
	var seen keySet
	if err := d.members(objectKeys, &seen, d.objectMember); err != nil {
		return nil, fmt.Errorf("line %d: %w", d.line, err)
	}
	if err := d.finish(seen); err != nil {
		return nil, fmt.Errorf("line %d: %w", first, err)
	}
	return &d.obj, nil
}

func (d *Decoder) reset() {
	o := &d.obj
	*o = Object{Memory: o.Memory[:0], Mappings: o.Mappings[:0], Recorded: o.Recorded[:0], Symbols: o.Symbols[:0]}
	d.arena, d.ends, d.exact, d.textSize = d.arena[:0], d.ends[:0], d.exact[:0], 0
}

// The keys of each kind of object.
var (
	objectKeys = []string{
		"regs", "memory", "tid", "pid", "time", "weight", "name", "event", "signal", "pac_mask",
		"recorded", "recorded_exact", "symbols", "snapshot", "arch", "mappings",
	}
	mappingKeys = []string{"start", "end", "offset", "perms", "path", "original_path", "build_id"}
	rangeKeys   = []string{"address", "data"}
	symbolKeys  = []string{"address", "function", "linkage", "offset", "file", "line", "column", "start_line", "inlined"}
)

// A keySet holds the keys that an object had.
type keySet struct {
	keys []string
	bits uint32
}

func (s keySet) has(key string) bool {
	for i, k := range s.keys {
		if k == key {
			return s.bits&(1<<i) != 0
		}
	}
	return false
}

func (s keySet) require(keys ...string) error {
	for _, key := range keys {
		if !s.has(key) {
			return missing(key)
		}
	}
	return nil
}

// members reads an object, calling member for the known keys and skipping the rest.
func (d *Decoder) members(known []string, seen *keySet, member func(key string) error) error {
	seen.keys = known
	return d.object(func(key []byte) error {
		for i, k := range known {
			if k != string(key) {
				continue
			}
			if seen.bits&(1<<i) != 0 {
				return errors.New("given twice")
			}
			seen.bits |= 1 << i
			return member(k)
		}
		return d.skip(0)
	})
}

func (d *Decoder) objectMember(key string) (err error) {
	o := &d.obj
	switch key {
	case "snapshot":
		o.IsProcess = true
		err = d.version()
	case "arch":
		o.Arch, err = d.arch()
	case "mappings":
		err = d.array(d.mapping)
	case "memory":
		err = d.array(d.memoryRange)
	case "regs":
		err = d.registers()
	case "recorded":
		err = d.array(func() error {
			pc, err := d.address()
			o.Recorded = append(o.Recorded, Address{PC: pc})
			return err
		})
	case "recorded_exact":
		err = d.array(func() error {
			i, err := d.unsigned("an index", MaxElements)
			d.exact = append(d.exact, i)
			return err
		})
	case "symbols":
		err = d.array(d.symbol)
	case "pid":
		o.PID, err = d.int()
	case "tid":
		o.TID, err = d.int()
	case "signal":
		o.Signal, err = d.int()
	case "time":
		o.Time, err = d.signed(64)
	case "weight":
		o.Weight, err = d.unsigned("an integer", math.MaxUint64)
	case "pac_mask":
		o.PACMask, err = d.address()
	case "name":
		o.Name, err = d.text()
	case "event":
		o.Event, err = d.text()
	}
	return err
}

func (d *Decoder) version() error {
	v, err := d.unsigned("the version, 1", math.MaxUint64)
	if err == nil && v != Version {
		err = fmt.Errorf("version %d is not supported: this program reads version %d", v, Version)
	}
	return err
}

func (d *Decoder) arch() (machine.Arch, error) {
	name, err := d.text()
	if err != nil {
		return 0, err
	}
	return machine.ParseArch(strings.ToLower(strings.TrimSpace(name)))
}

func (d *Decoder) text() (string, error) {
	b, err := d.quoted("a string")
	if d.textSize += len(b); d.textSize > maxText {
		return "", fmt.Errorf("more than the limit of %d MiB of text in one object", maxText>>20)
	}
	return string(b), err
}

func (d *Decoder) mapping() error {
	m := Mapping{Executable: true}
	var seen keySet
	err := d.members(mappingKeys, &seen, func(key string) (err error) {
		switch key {
		case "start":
			m.Start, err = d.address()
		case "end":
			m.End, err = d.address()
		case "offset":
			m.Offset, err = d.address()
		case "perms":
			m.Executable, err = d.perms()
		case "path":
			m.Path, err = d.text()
		case "original_path":
			m.OriginalPath, err = d.text()
		case "build_id":
			m.BuildID, err = d.buildID()
		}
		return err
	})
	if err == nil {
		err = seen.require("start", "end")
	}
	if err == nil && m.End < m.Start {
		err = under(".end", fmt.Errorf("%#x is below the start, %#x", m.End, m.Start))
	}
	d.obj.Mappings = append(d.obj.Mappings, m)
	return err
}

func (d *Decoder) perms() (executable bool, err error) {
	perms, err := d.quoted(`a string such as "r-xp"`)
	if err == nil && len(bytes.Trim(perms, "rwxpsRWXPS- ")) > 0 {
		err = fmt.Errorf(`%s is not a set of permissions such as "r-xp"`, shown(perms))
	}
	return len(perms) == 0 || bytes.ContainsAny(perms, "xX"), err
}

func (d *Decoder) buildID() (string, error) {
	text, err := d.text()
	id := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	if err == nil && (len(id)%2 != 0 || strings.Trim(id, "0123456789abcdef") != "") {
		err = fmt.Errorf("%s is not a build ID: whole bytes in hexadecimal", shown([]byte(text)))
	}
	return id, err
}

func (d *Decoder) memoryRange() error {
	var addr uint64
	var seen keySet
	start := len(d.arena)
	err := d.members(rangeKeys, &seen, func(key string) (err error) {
		if key == "address" {
			addr, err = d.address()
		} else {
			d.arena, err = d.base64(d.arena)
		}
		return err
	})
	if err == nil {
		err = seen.require("address", "data")
	}
	if err == nil && addr+uint64(len(d.arena)-start) < addr {
		err = under(".data", errors.New("runs past the end of the address space"))
	}
	d.obj.Memory, d.ends = append(d.obj.Memory, machine.Bytes{Addr: addr}), append(d.ends, len(d.arena))
	return err
}

func (d *Decoder) symbol() error {
	var s Symbol
	var seen keySet
	err := d.members(symbolKeys, &seen, func(key string) (err error) {
		switch key {
		case "address":
			s.Addr, err = d.address()
		case "function":
			s.Function, err = d.text()
		case "linkage":
			s.Linkage, err = d.text()
		case "offset":
			s.Offset, err = d.address()
		case "file":
			s.File, err = d.text()
		case "line":
			s.Line, err = d.int()
		case "column":
			s.Column, err = d.int()
		case "start_line":
			s.StartLine, err = d.int()
		case "inlined":
			s.Inlined, err = d.boolean()
		}
		return err
	})
	if err == nil {
		err = seen.require("address")
	}
	d.obj.Symbols = append(d.obj.Symbols, s)
	return err
}

// finish checks what depends on more than one key.
func (d *Decoder) finish(seen keySet) error {
	o := &d.obj
	data := d.arena
	if o.IsProcess {
		data = bytes.Clone(data)
	}
	start := 0
	for i, end := range d.ends {
		o.Memory[i].Data, start = data[start:end:end], end
	}
	if o.IsProcess {
		return d.finishProcess(seen)
	}
	return d.finishSample(seen)
}

func (d *Decoder) finishProcess(seen keySet) error {
	for _, key := range []string{"regs", "recorded"} {
		if seen.has(key) {
			return under("."+key, errors.New(`belongs to a sample: an object of its own after the one with "snapshot"`))
		}
	}
	d.process = Object{Arch: d.obj.Arch, Attributes: d.obj.Attributes}
	return seen.require("arch")
}

// ErrNoProcess reports JSON that does not start as a snapshot does.
var ErrNoProcess = errors.New(`a snapshot's first object must have the key "snapshot"`)

func (d *Decoder) finishSample(seen keySet) error {
	o := &d.obj
	switch {
	case d.process.Arch == 0:
		return ErrNoProcess
	case seen.has("mappings") && !seen.has("regs") && !seen.has("recorded"):
		return missing("snapshot")
	case o.Regs.Arch() == 0 && !seen.has("recorded"):
		return under(".regs", errors.New(`missing: a sample needs registers or "recorded"`))
	}
	o.Arch = d.process.Arch
	d.inherit(seen)
	if !seen.has("recorded_exact") {
		for i := range o.Recorded {
			o.Recorded[i].Exact = exactByDefault(o.Recorded, i)
		}
	}
	for _, i := range d.exact {
		if i >= uint64(len(o.Recorded)) {
			return under(".recorded_exact", fmt.Errorf(`%d is not an index of "recorded"`, i))
		}
		o.Recorded[i].Exact = true
	}
	return nil
}

// inherit gives the sample those attributes of its process that it lacks.
func (d *Decoder) inherit(seen keySet) {
	a, p := &d.obj.Attributes, &d.process.Attributes
	inherit(seen, "pid", &a.PID, p.PID)
	inherit(seen, "tid", &a.TID, p.TID)
	inherit(seen, "signal", &a.Signal, p.Signal)
	inherit(seen, "time", &a.Time, p.Time)
	inherit(seen, "weight", &a.Weight, p.Weight)
	inherit(seen, "pac_mask", &a.PACMask, p.PACMask)
	inherit(seen, "name", &a.Name, p.Name)
	inherit(seen, "event", &a.Event, p.Event)
}

func inherit[T comparable](seen keySet, key string, field *T, from T) {
	if *field != from && !seen.has(key) {
		*field = from
	}
}
