package snapfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"example.com/unspool/machine"
)

// mapping reads one element of "mappings". Without "perms" it is executable.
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
		case "by_address":
			m.ByAddress, err = d.boolean()
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := seen.require("start", "end"); err != nil {
		return err
	}
	if m.End < m.Start {
		return underKey(".end", fmt.Errorf("%#x is below the start, %#x", m.End, m.Start))
	}
	d.obj.Mappings = append(d.obj.Mappings, m)
	return nil
}

// perms reads a mapping's permissions. An empty string is as good as none.
func (d *Decoder) perms() (executable bool, err error) {
	perms, err := d.quoted(`a string such as "r-xp"`)
	if err != nil {
		return false, err
	}
	if len(bytes.Trim(perms, "rwxpsRWXPS- ")) > 0 {
		return false, fmt.Errorf(`%s is not a set of permissions such as "r-xp"`, excerpt(perms))
	}
	return len(perms) == 0 || bytes.ContainsAny(perms, "xX"), nil
}

// buildID reads a build ID, and returns it in lower case without 0x.
func (d *Decoder) buildID() (string, error) {
	text, err := d.text()
	if err != nil {
		return "", err
	}
	id := strings.ToLower(strings.TrimSpace(text))
	id = strings.TrimPrefix(id, "0x")
	if _, err := hex.DecodeString(id); err != nil {
		return "", fmt.Errorf("%s is not a build ID: whole bytes in hexadecimal", excerpt([]byte(text)))
	}
	return id, nil
}

// memoryRange reads one element of "memory". Its Data is set by finish.
func (d *Decoder) memoryRange() error {
	var addr uint64
	var seen keySet
	start := len(d.memory)
	err := d.members(rangeKeys, &seen, func(key string) (err error) {
		if key == "address" {
			addr, err = d.address()
		} else {
			d.memory, err = d.base64(d.memory)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := seen.require("address", "data"); err != nil {
		return err
	}
	if end := addr + uint64(len(d.memory)-start); end < addr {
		return underKey(".data", errors.New("runs past the end of the address space"))
	}
	d.obj.Memory = append(d.obj.Memory, machine.Bytes{Addr: addr})
	d.rangeEnds = append(d.rangeEnds, len(d.memory))
	return nil
}

// symbol reads one element of "symbols".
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
	if err != nil {
		return err
	}
	d.obj.Symbols = append(d.obj.Symbols, s)
	return seen.require("address")
}

// step reads one element of "steps".
func (d *Decoder) step() error {
	if len(d.obj.Steps) == MaxSteps {
		return fmt.Errorf("more than the limit of %d steps", MaxSteps)
	}
	var s Step
	var seen keySet
	err := d.members(stepKeys, &seen, func(key string) (err error) {
		switch key {
		case "address":
			s.Addr, err = d.address()
		case "sp":
			s.SP, err = d.address()
		case "caller":
			err = d.registers(&s.Caller, false) // an arm64 frame record does not give SP
		case "interrupted":
			s.Interrupted, err = d.boolean()
		}
		return err
	})
	if err != nil {
		return err
	}
	d.obj.Steps = append(d.obj.Steps, s)
	return seen.require("address", "sp")
}
