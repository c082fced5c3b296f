package main

import (
	"debug/elf"
	"encoding/json"
	"fmt"

	"example.com/unspool/machine"
)

// snapshot returns the crash as a snapshot file. It uses encoding/json, so that the
// fixtures owe nothing to the code they test.
func (p *program) snapshot(c *crash) []byte {
	type object = map[string]any
	hex := func(v uint64) string { return fmt.Sprintf("%#x", v) }
	memory := func(pieces []machine.Bytes) (out []object) {
		for _, b := range pieces {
			out = append(out, object{"address": hex(b.Addr), "data": b.Data})
		}
		return out
	}
	var mappings []object
	for _, s := range p.segments(c) {
		perms := map[elf.ProgFlag]string{elf.PF_R: "r--p", elf.PF_R | elf.PF_W: "rw-p", elf.PF_R | elf.PF_X: "r-xp"}[s.Flags]
		m := object{"start": hex(s.Start), "end": hex(s.End), "offset": hex(s.Offset), "perms": perms, "path": s.Path}
		if s.Path != "" {
			m["build_id"] = p.buildID
		}
		mappings = append(mappings, m)
	}
	regs := object{}
	for name, v := range c.regs {
		regs[name] = hex(v)
	}
	process := object{"snapshot": 1, "arch": p.target.Arch.String(), "pid": pid, "mappings": mappings}
	if c.trampolines != nil {
		process["memory"] = memory(c.trampolines)
	}
	sample := object{"tid": pid, "name": p.name, "signal": sigsegv, "regs": regs, "memory": memory(c.stacks)}
	return fmt.Appendf(nil, "%s\n%s\n", must(json.Marshal(process)), must(json.Marshal(sample)))
}
