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

// ErrNoProcess reports JSON that does not start as a snapshot does.
var ErrNoProcess = errors.New(`a snapshot's first object must have the key "snapshot"`)

// A Decoder reads the objects of a snapshot one at a time.
type Decoder struct {
	scanner
	process Object // the arch and attributes that samples inherit
	regs    registerNames
	filled  [MaxSlot + 1]bool // the slots in which a process has been kept

	// The rest is about the object that is being read, and its storage is reused.
	obj          Object
	version      uint64
	memory       []byte   // the bytes of all of obj.Memory
	rangeEnds    []int    // where each range ends in memory, which moves as it grows
	exactIndexes []uint64 // "recorded_exact", which may come before "recorded"
	textSize     int      // the bytes of all names and paths
}

// NewDecoder returns a Decoder that reads r.
func NewDecoder(r io.Reader) *Decoder {
	return &Decoder{scanner: scanner{r: r, buf: make([]byte, 0, bufferSize), line: 1}}
}

// Next returns the next object, or io.EOF. The object and its slices are reused
// by the next call, except for the memory of a process, which the caller may keep.
func (d *Decoder) Next() (*Object, error) {
	more, err := d.more()
	if err == nil && !more {
		return nil, io.EOF
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", d.line, err)
	}
	// A fault in the object as a whole is reported at the line on which it starts.
	firstLine := d.line
	d.reset()
	var seen keySet
	if err := d.members(objectKeys, &seen, d.objectMember); err != nil {
		return nil, fmt.Errorf("line %d: %w", d.line, err)
	}
	if err := d.finish(seen); err != nil {
		return nil, fmt.Errorf("line %d: %w", firstLine, err)
	}
	return &d.obj, nil
}

func (d *Decoder) reset() {
	o := &d.obj
	*o = Object{Memory: o.Memory[:0], Mappings: o.Mappings[:0], Recorded: o.Recorded[:0], Symbols: o.Symbols[:0], Steps: o.Steps[:0]}
	d.memory = d.memory[:0]
	d.rangeEnds = d.rangeEnds[:0]
	d.exactIndexes = d.exactIndexes[:0]
	d.textSize = 0
	d.version = 0
}

// objectMember reads the value of one of objectKeys.
func (d *Decoder) objectMember(key string) (err error) {
	o := &d.obj
	switch key {
	case "snapshot":
		o.IsProcess = true
		d.version, err = d.readVersion()
	case "arch":
		o.Arch, err = d.arch()
	case "mappings":
		err = d.array(d.mapping)
	case "keep_as", "based_on", "unmapped":
		err = d.slotMember(key)
	case "memory":
		err = d.array(d.memoryRange)
	case "regs":
		err = d.registers(&o.Regs, true)
	case "steps":
		err = d.array(d.step)
	case "goroutine":
		err = d.goroutine()
	case "in_call":
		o.InCall, err = d.boolean()
	case "interpreted":
		err = d.array(d.interpreted)
	case "cause":
		err = d.cause()
	case "recorded":
		err = d.array(func() error {
			pc, err := d.address()
			o.Recorded = append(o.Recorded, Address{PC: pc})
			return err
		})
	case "recorded_exact":
		err = d.array(func() error {
			i, err := d.unsigned("an index", MaxElements)
			d.exactIndexes = append(d.exactIndexes, i)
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
	case "executed":
		o.Executed, err = d.boolean()
	case "name":
		o.Name, err = d.text()
	case "event":
		o.Event, err = d.text()
	}
	return err
}

func (d *Decoder) readVersion() (uint64, error) {
	v, err := d.unsigned("the version, 1 or 2", math.MaxUint64)
	if err == nil && v != versionWhole && v != versionSlots {
		err = fmt.Errorf("version %d is not supported: this program reads versions 1 and 2", v)
	}
	return v, err
}

func (d *Decoder) arch() (machine.Arch, error) {
	name, err := d.text()
	if err != nil {
		return 0, err
	}
	return machine.ParseArch(strings.ToLower(strings.TrimSpace(name)))
}

// text reads a name or a path, and counts it against maxText.
func (d *Decoder) text() (string, error) {
	b, err := d.quoted("a string")
	d.textSize += len(b)
	if d.textSize > maxText {
		return "", fmt.Errorf("more than the limit of %d MiB of text in one object", maxText>>20)
	}
	return string(b), err
}

// finish does what depends on more than one key, as keys may come in any order.
func (d *Decoder) finish(seen keySet) error {
	o := &d.obj
	data := d.memory
	if o.IsProcess {
		// The caller keeps a process's memory for all its samples.
		data = bytes.Clone(data)
	}
	start := 0
	for i, end := range d.rangeEnds {
		o.Memory[i].Data = data[start:end:end]
		start = end
	}
	if o.IsProcess {
		return d.finishProcess(seen)
	}
	return d.finishSample(seen)
}

func (d *Decoder) finishProcess(seen keySet) error {
	for _, key := range []string{"regs", "recorded"} {
		if seen.has(key) {
			return underKey("."+key, errors.New(`belongs to a sample: an object of its own after the one with "snapshot"`))
		}
	}
	d.process = Object{Arch: d.obj.Arch, Attributes: d.obj.Attributes}
	if err := d.finishSlots(seen); err != nil {
		return err
	}
	return seen.require("arch")
}

func (d *Decoder) finishSample(seen keySet) error {
	o := &d.obj
	hasFrames := o.Regs.Arch() != 0 || len(o.Recorded) > 0 || seen.has("recorded")
	switch {
	case d.process.Arch == 0:
		return ErrNoProcess
	case !hasFrames && !seen.has("regs") && seen.has("mappings"):
		return missing("snapshot")
	case !hasFrames:
		return underKey(".regs", errors.New(`missing: a sample needs registers or "recorded"`))
	}
	o.Arch = d.process.Arch
	d.inheritAttributes(seen)
	return d.markExact(seen)
}

// markExact says which of a sample's recorded addresses are interrupted instructions.
func (d *Decoder) markExact(seen keySet) error {
	o := &d.obj
	if !seen.has("recorded_exact") {
		for i := range o.Recorded {
			o.Recorded[i].Exact = exactByDefault(o.Recorded, i)
		}
	}
	for _, i := range d.exactIndexes {
		if i >= uint64(len(o.Recorded)) {
			return underKey(".recorded_exact", fmt.Errorf(`%d is not an index of "recorded"`, i))
		}
		o.Recorded[i].Exact = true
	}
	return nil
}

// inheritAttributes gives the sample those attributes of its process that it lacks.
func (d *Decoder) inheritAttributes(seen keySet) {
	a, p := &d.obj.Attributes, &d.process.Attributes
	inherit(seen, "pid", &a.PID, p.PID)
	inherit(seen, "tid", &a.TID, p.TID)
	inherit(seen, "signal", &a.Signal, p.Signal)
	inherit(seen, "time", &a.Time, p.Time)
	inherit(seen, "weight", &a.Weight, p.Weight)
	inherit(seen, "pac_mask", &a.PACMask, p.PACMask)
	inherit(seen, "executed", &a.Executed, p.Executed)
	inherit(seen, "name", &a.Name, p.Name)
	inherit(seen, "event", &a.Event, p.Event)
}

func inherit[T comparable](seen keySet, key string, field *T, from T) {
	// Comparing first spares most samples the search for the key.
	var zero T
	if from != zero && *field == zero && !seen.has(key) {
		*field = from
	}
}
