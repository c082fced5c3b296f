package rule

import (
	"fmt"

	"example.com/unspool/machine"
)

// FaultKind is why a rule could not be applied.
type FaultKind uint8

// The kinds of Fault.
const (
	OK         FaultKind = iota // the rule was applied
	Unreadable                  // the memory at Addr cannot be read
	Unknown                     // the value of Reg is not known
	Malformed                   // the rule makes no sense, as Detail says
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
	return &Error{Fault: f, Arch: a}
}

// An Error is a Fault as an error, for where it must pass through a public interface
// such as module.Stepper. The unwinder unwraps it again to say why the stack ended.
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
