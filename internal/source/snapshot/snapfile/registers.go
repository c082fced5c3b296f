package snapfile

import (
	"fmt"
	"strings"

	"example.com/unspool/machine"
)

// A register is what a key of "regs" stands for.
type register struct {
	role role
	reg  machine.Reg
}

type role uint8

const (
	ignored role = iota // flags, vectors, segments: they play no part in unwinding
	programCounter
	general
)

// registerNames remembers the spellings that a snapshot uses, as every sample
// repeats them.
type registerNames struct {
	arch  machine.Arch
	sp    machine.Reg
	known map[string]register
}

func (n *registerNames) use(arch machine.Arch) {
	if n.arch != arch {
		n.arch, n.known = arch, map[string]register{}
		n.sp, _ = arch.Reg("sp")
	}
}

func (n *registerNames) lookup(key []byte) register {
	const mostRemembered = 512
	r, ok := n.known[string(key)]
	if ok {
		return r
	}
	name := strings.ToLower(string(key))
	if name == "pc" || name == pcName(n.arch) {
		r.role = programCounter
	} else if reg, ok := n.arch.Reg(name); ok {
		r = register{general, reg}
	}
	if len(n.known) < mostRemembered {
		n.known[string(key)] = r
	}
	return r
}

func pcName(arch machine.Arch) string {
	if arch == machine.AMD64 {
		return "rip"
	}
	return "pc"
}

// registers reads the value of "regs". An empty object is as good as none.
func (d *Decoder) registers() error {
	arch := d.process.Arch
	if arch == 0 {
		return d.skip(0) // refused once it is clear what kind of object this is
	}
	d.regs.use(arch)
	regs := machine.NewRegs(arch, 0, 0)
	regs.Forget(d.regs.sp)
	var havePC, haveAny bool
	err := d.object(func(key []byte) error {
		haveAny = true
		r := d.regs.lookup(key)
		if r.role == ignored {
			return d.skip(0)
		}
		v, err := d.address()
		old, had := regs.PC(), havePC
		if r.role == programCounter {
			havePC = true
			regs.SetPC(v)
		} else {
			old, had = regs.Get(r.reg)
			regs.Set(r.reg, v)
		}
		if err == nil && had && old != v {
			return fmt.Errorf("this register was already given as %#x", old)
		}
		return err
	})
	_, haveSP := regs.Get(d.regs.sp)
	switch {
	case err != nil || !haveAny:
		return err
	case !havePC:
		return under("."+pcName(arch), fmt.Errorf("missing: a sample of %v needs its program counter", arch))
	case !haveSP:
		return under("."+arch.RegName(d.regs.sp), fmt.Errorf("missing: a sample of %v needs its stack pointer", arch))
	}
	d.obj.Regs = regs
	return nil
}
