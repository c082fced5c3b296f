package record

import "fmt"

// Keys of the auxiliary vector.
const (
	atNull   = 0
	atEntry  = 9
	atExecFn = 31
)

// runToEntry runs a new process to its executable's entry point and returns
// the end of its stack.
func runToEntry(t tracee, a *arch) (stackTop Word, err error) {
	regs, err := t.registers()
	if err != nil {
		return 0, err
	}
	auxv, err := readAuxv(t, regs[a.sp])
	if err != nil {
		return 0, err
	}
	if regs[a.pc] != auxv[atEntry] {
		stop, err := t.runTo(auxv[atEntry], noSignal)
		if err != nil {
			return 0, err
		}
		if stop != noSignal {
			return 0, fmt.Errorf("signal %d before the entry point", stop)
		}
	}
	// The executable's name is the last thing on the stack.
	return pageEnd(auxv[atExecFn] + 1), nil
}

// readAuxv reads the auxiliary vector from the initial stack, where it follows
// argc and the null-terminated argv and envp.
func readAuxv(t tracee, sp Word) (map[Word]Word, error) {
	var err error
	next := func() (value Word) { // yields zeros after an error
		if err == nil {
			sp += wordSize
			value, err = readWord(t, sp)
		}
		return value
	}
	for nulls := 0; nulls < 2; {
		if next() == 0 {
			nulls++
		}
	}
	auxv := map[Word]Word{}
	for key := next(); key != atNull; key = next() {
		auxv[key] = next()
	}
	return auxv, err
}
