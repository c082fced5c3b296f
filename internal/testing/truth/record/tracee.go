package record

import (
	"encoding/binary"
	"errors"
)

// A signal is a Linux signal number.
type signal int

const (
	noSignal signal = 0
	sigtrap  signal = 5
)

var errTerminated = errors.New("the program terminated unexpectedly")

// A tracee is a stopped program under the recorder's control.
//
// The methods that resume it report the signal, if any, that stopped it in
// place of the expected trap. That signal is discarded unless it is passed to
// the next runTo.
type tracee interface {
	registers() (registers, error)
	read(address Word, size int) ([]byte, error)
	step() (signal, error)
	runTo(address Word, deliver signal) (signal, error)
	mappings() ([]Mapping, error)
	kill()
}

func readWord(t tracee, address Word) (Word, error) {
	data, err := t.read(address, wordSize)
	if err != nil {
		return 0, err
	}
	return Word(binary.LittleEndian.Uint64(data)), nil
}
