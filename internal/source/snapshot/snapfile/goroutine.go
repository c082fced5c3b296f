package snapfile

import (
	"math"
	"strconv"

	"example.com/unspool/cause"
)

var goroutineKeys = []string{"id", "state", "wait_reason", "creator_pc", "parent"}

// goroutine reads the value of "goroutine".
func (d *Decoder) goroutine() error {
	g := new(cause.Goroutine)
	var seen keySet
	err := d.members(goroutineKeys, &seen, func(key string) (err error) {
		switch key {
		case "id":
			g.ID, err = d.unsigned("an integer", math.MaxUint64)
		case "state":
			g.State, err = d.text()
		case "wait_reason":
			g.WaitReason, err = d.text()
		case "creator_pc":
			g.CreatorPC, err = d.address()
		case "parent":
			g.Parent, err = d.unsigned("an integer", math.MaxUint64)
		}
		return err
	})
	if err != nil {
		return err
	}
	d.obj.Goroutine = g
	return seen.require("id")
}

// goroutine writes what a goroutine's sample has beyond a thread's.
func (e *encoder) goroutine(o *Object) {
	if o.InCall {
		e.key("in_call")
		e.raw("true")
	}
	g := o.Goroutine
	if g == nil {
		return
	}
	e.key("goroutine")
	e.raw(`{"id":`)
	e.buf = strconv.AppendUint(e.buf, g.ID, 10)
	e.text("state", g.State)
	e.text("wait_reason", g.WaitReason)
	if g.CreatorPC != 0 {
		e.address("creator_pc", g.CreatorPC)
	}
	if g.Parent != 0 {
		e.key("parent")
		e.buf = strconv.AppendUint(e.buf, g.Parent, 10)
	}
	e.raw("}")
}
