package snapfile

import (
	"example.com/unspool/cause"
	"example.com/unspool/internal/base/textio"
)

// A Cause is the value of a sample's key "cause": why the thread died or waits.
type Cause struct {
	Fault    *cause.Fault
	Message  string
	Command  []string
	WaitsFor *cause.Wait
}

var (
	causeKeys = []string{"fault", "message", "command", "waits_for"}
	faultKeys = []string{"signal", "code", "address", "region", "sender", "pc"}
	waitKeys  = []string{"mutex", "owner", "owner_gone", "deadlock"}
)

func (d *Decoder) cause() error {
	// The first release ignored this key, so a writer may have used it for a note of its own.
	if c, err := d.peek(); err != nil || c != '{' {
		return d.skip(0)
	}
	c := &d.obj.Cause
	var seen keySet
	return d.members(causeKeys, &seen, func(key string) (err error) {
		switch key {
		case "fault":
			c.Fault = new(cause.Fault)
			err = d.fault(c.Fault)
		case "message":
			c.Message, err = d.text()
		case "command":
			err = d.array(func() error {
				arg, err := d.text()
				c.Command = append(c.Command, arg)
				return err
			})
		case "waits_for":
			c.WaitsFor = new(cause.Wait)
			err = d.wait(c.WaitsFor)
		}
		return err
	})
}

func (d *Decoder) fault(f *cause.Fault) error {
	var seen keySet
	err := d.members(faultKeys, &seen, func(key string) (err error) {
		switch key {
		case "signal":
			f.Signal, err = d.int()
		case "code":
			f.Code, err = d.text()
		case "address":
			f.HasAddress = true
			f.Address, err = d.address()
		case "region":
			var region string
			region, err = d.text()
			f.Region = cause.Region(region)
		case "sender":
			f.Sender, err = d.int()
		case "pc":
			f.PC, err = d.address()
		}
		return err
	})
	if err != nil {
		return err
	}
	return seen.require("signal")
}

func (d *Decoder) wait(w *cause.Wait) error {
	var seen keySet
	err := d.members(waitKeys, &seen, func(key string) (err error) {
		switch key {
		case "mutex":
			w.Mutex, err = d.address()
		case "owner":
			w.Owner, err = d.int()
		case "owner_gone":
			w.OwnerGone, err = d.boolean()
		case "deadlock":
			w.Deadlock, err = d.boolean()
		}
		return err
	})
	if err != nil {
		return err
	}
	return seen.require("mutex")
}

func (e *encoder) cause(c *Cause) {
	if c.Fault == nil && c.Message == "" && len(c.Command) == 0 && c.WaitsFor == nil {
		return
	}
	e.key("cause")
	e.raw("{")
	if c.Fault != nil {
		e.fault(c.Fault)
	}
	if c.Message != "" {
		e.path("message", c.Message)
	}
	if len(c.Command) > 0 {
		e.key("command")
		e.raw("[")
		for _, arg := range c.Command {
			e.separate()
			e.string(arg, textio.JSONEscapes{Unprintable: true, InvalidBytes: true})
		}
		e.raw("]")
	}
	if c.WaitsFor != nil {
		e.wait(c.WaitsFor)
	}
	e.raw("}")
}

func (e *encoder) fault(f *cause.Fault) {
	e.key("fault")
	e.raw("{")
	e.int("signal", int64(f.Signal))
	e.text("code", f.Code)
	if f.HasAddress {
		e.address("address", f.Address)
	}
	e.text("region", string(f.Region))
	e.int("sender", int64(f.Sender))
	e.address("pc", f.PC)
	e.raw("}")
}

func (e *encoder) wait(w *cause.Wait) {
	e.key("waits_for")
	e.raw("{")
	e.address("mutex", w.Mutex)
	e.int("owner", int64(w.Owner))
	e.flag("owner_gone", w.OwnerGone)
	e.flag("deadlock", w.Deadlock)
	e.raw("}")
}

func (e *encoder) flag(key string, v bool) {
	if v {
		e.key(key)
		e.raw("true")
	}
}
