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

// A role says where a register's value goes in a machine.Regs.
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

// use forgets the spellings of any other architecture.
func (n *registerNames) use(arch machine.Arch) {
	if n.arch == arch {
		return
	}
	sp, _ := arch.Reg("sp")
	*n = registerNames{arch: arch, sp: sp, known: map[string]register{}}
}

func (n *registerNames) lookup(key []byte) register {
	if r, ok := n.known[string(key)]; ok {
		return r
	}
	r := parseRegister(n.arch, strings.ToLower(string(key)))
	// The limit keeps a file of endless new keys from filling memory.
	const maxKnown = 512
	if len(n.known) < maxKnown {
		n.known[string(key)] = r
	}
	return r
}

func parseRegister(arch machine.Arch, name string) register {
	if name == "pc" || name == pcName(arch) {
		return register{role: programCounter}
	}
	if reg, ok := arch.Reg(name); ok {
		return register{role: general, reg: reg}
	}
	return register{role: ignored}
}

func pcName(arch machine.Arch) string {
	if arch == machine.AMD64 {
		return "rip"
	}
	return "pc"
}

// registers reads the value of "regs" or "caller". An empty object is as good as none.
func (d *Decoder) registers(dst *machine.Regs, needsSP bool) error {
	arch := d.process.Arch
	if arch == 0 {
		// No process has been read. finish refuses this, once it is clear what
		// kind of object it is.
		return d.skip(0)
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
		if err != nil {
			return err
		}
		// A register may be given under two of its names, if the values agree.
		var old uint64
		var had bool
		if r.role == programCounter {
			old, had = regs.PC(), havePC
			havePC = true
			regs.SetPC(v)
		} else {
			old, had = regs.Get(r.reg)
			regs.Set(r.reg, v)
		}
		if had && old != v {
			return fmt.Errorf("this register was already given as %#x", old)
		}
		return nil
	})
	_, haveSP := regs.Get(d.regs.sp)
	switch {
	case err != nil || !haveAny:
		return err
	case !havePC:
		return underKey("."+pcName(arch), fmt.Errorf("missing: a sample of %v needs its program counter", arch))
	case needsSP && !haveSP:
		return underKey("."+arch.RegName(d.regs.sp), fmt.Errorf("missing: a sample of %v needs its stack pointer", arch))
	}
	*dst = regs
	return nil
}
