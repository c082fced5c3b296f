package rule

import (
	"fmt"

	"example.com/unspool/machine"
)

// FaultKind is why a rule could not be applied.
type FaultKind uint8

// The kinds of Fault.
const (
	OK         FaultKind = iota
	Unreadable           // memory at Addr
	Unknown              // the value of Reg
	Malformed            // the rule, as Detail says
)

// A Fault is a failure to apply a rule. It is a plain value, as stacks that are
// cut short are common and must cost no allocation. The zero Fault is success.
type Fault struct {
	Kind   FaultKind
	Reg    machine.Reg
	Addr   uint64
	Detail string
}

func malformed(detail string) Fault { return Fault{Kind: Malformed, Detail: detail} }

// Err returns f as an error, or nil for success.
func (f Fault) Err(a machine.Arch) error {
	if f.Kind == OK {
		return nil
	}
	return &Error{f, a}
}

// An Error is a Fault that has crossed a public interface.
type Error struct {
	Fault Fault
	Arch  machine.Arch
}

func (e *Error) Error() string {
	switch e.Fault.Kind {
	case Unreadable:
		return fmt.Sprintf("memory at %#x cannot be read", e.Fault.Addr)
	case Unknown:
		return fmt.Sprintf("the value of register %s is unknown", e.Arch.RegName(e.Fault.Reg))
	}
	return e.Fault.Detail
}
