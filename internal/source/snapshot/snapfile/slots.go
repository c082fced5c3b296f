package snapfile

import (
	"errors"
	"fmt"
	"math"
)

// This file decodes the keys that version 2 adds to a process.

// slotMember reads the value of one of those keys. To version 1 they are unknown,
// and so ignored.
func (d *Decoder) slotMember(key string) (err error) {
	switch {
	case d.version == versionWhole:
		err = d.skip(0)
	case key == "keep_as":
		d.obj.KeepAs, err = d.slot()
	case key == "based_on":
		d.obj.BasedOn, err = d.slot()
	default:
		err = d.array(d.span)
	}
	return err
}

func (d *Decoder) slot() (int, error) {
	slot, err := d.unsigned("the number of a slot", math.MaxUint64)
	if err == nil && (slot < 1 || slot > MaxSlot) {
		err = fmt.Errorf("%d is not a slot: they go from 1 to the limit of %d", slot, MaxSlot)
	}
	return int(slot), err
}

// span reads one element of "unmapped".
func (d *Decoder) span() error {
	var s Span
	var seen keySet
	err := d.members(spanKeys, &seen, func(key string) (err error) {
		if key == "start" {
			s.Start, err = d.address()
		} else {
			s.End, err = d.address()
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := seen.require("start", "end"); err != nil {
		return err
	}
	if s.End < s.Start {
		return underKey(".end", fmt.Errorf("%#x is below the start, %#x", s.End, s.Start))
	}
	d.obj.Unmapped = append(d.obj.Unmapped, s)
	return nil
}

// finishSlots checks a process against the slots that have been filled.
func (d *Decoder) finishSlots(seen keySet) error {
	o := &d.obj
	switch {
	case d.version == versionWhole: // the keys may have come before the version
		o.KeepAs, o.BasedOn, o.Unmapped = 0, 0, nil
	case o.BasedOn == 0:
	case !d.filled[o.BasedOn]:
		return underKey(".based_on", fmt.Errorf(`no earlier process has "keep_as":%d`, o.BasedOn))
	case seen.has("memory"):
		return underKey(".memory", errors.New(`a process with "based_on" has the memory of that one`))
	}
	d.filled[o.KeepAs] = true
	return nil
}
