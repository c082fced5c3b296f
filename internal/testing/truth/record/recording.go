package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Recording is a process and its samples. It is stored as a snapshot whose
// samples have one more key, so "unspool stack" opens it too.
type Recording struct {
	Version  int       `json:"snapshot"`
	Arch     string    `json:"arch"`
	Mappings []Mapping `json:"mappings"`
	Memory   []Region  `json:"memory"` // code that no file holds
	Samples  []Sample  `json:"-"`
}

// A Mapping is a file, the vDSO, or with no path a page of other code.
type Mapping struct {
	Start  Word   `json:"start"`
	End    Word   `json:"end"`
	Offset Word   `json:"offset"`
	Perms  string `json:"perms"`
	Path   string `json:"path"`
}

// VDSO is the Path of the kernel's shared library.
const VDSO = "[vdso]"

// A Region is a copy of memory.
type Region struct {
	Address Word   `json:"address"`
	Data    []byte `json:"data"`
}

// A Sample is the first time that the program came to one instruction.
type Sample struct {
	TID  int             `json:"tid"` // a serial number, from 1
	Regs map[string]Word `json:"regs"`
	// Memory is the stack from the stack pointer up, with x86-64's red zone.
	Memory []Region `json:"memory"`
	// Truth is the program counter, then each return address out to the entry
	// point. A signal adds its trampoline and the interrupted instruction. A tail
	// call adds nothing, and a call of riscv64 millicode is a call.
	Truth []Word `json:"truth"`
}

// A Word is a 64-bit value that JSON holds as a "0x" string.
type Word uint64

func (w Word) String() string { return "0x" + strconv.FormatUint(uint64(w), 16) }

// MarshalText implements encoding.TextMarshaler.
func (w Word) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (w *Word) UnmarshalText(text []byte) error {
	digits, ok := strings.CutPrefix(string(text), "0x")
	value, err := strconv.ParseUint(digits, 16, 64)
	if !ok || err != nil {
		return fmt.Errorf("%q is not a 0x-prefixed 64-bit number", text)
	}
	*w = Word(value)
	return nil
}

// MappingAt returns the mapping that holds an address.
func (r *Recording) MappingAt(address Word) (Mapping, bool) {
	for _, m := range r.Mappings {
		if m.Start <= address && address < m.End {
			return m, true
		}
	}
	return Mapping{}, false
}

// Write writes r as JSON Lines.
func (r *Recording) Write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	err := encoder.Encode(r)
	for i := 0; err == nil && i < len(r.Samples); i++ {
		err = encoder.Encode(r.Samples[i])
	}
	return err
}

// Read reads what Write wrote.
func Read(from io.Reader) (*Recording, error) {
	r, decoder := &Recording{}, json.NewDecoder(from)
	if err := decoder.Decode(r); err != nil {
		return nil, err
	}
	for {
		var s Sample
		if err := decoder.Decode(&s); errors.Is(err, io.EOF) {
			return r, nil
		} else if err != nil {
			return nil, fmt.Errorf("sample %d: %w", len(r.Samples)+1, err)
		}
		r.Samples = append(r.Samples, s)
	}
}
