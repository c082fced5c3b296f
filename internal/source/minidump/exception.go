package minidump

import (
	"encoding/binary"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/minidump/dumpfile"
)

// Every writer puts the signal into an exception's code. The rest differs:
//
//	          flags    address                     parameters
//	Breakpad  si_code  si_addr, or si_pid, which
//	                   is in a union with it
//	Crashpad  si_code  the same for a fault's      si_pid first, for the
//	                   signal, and otherwise 0     other signals
//	lldb      0        the PC

// signalOf returns the signal that t took, or 0. The code of a dump that the program
// asked for is -1.
func signalOf(t *dumpfile.Thread) int {
	const maxSignal = 64
	if t.Exception == nil || t.Exception.Code > maxSignal {
		return 0
	}
	return int(t.Exception.Code)
}

// blame ranks a thread by how likely it is to be the reason for the dump. Under lldb
// the others may have a signal too, by which it stopped them.
func blame(t *dumpfile.Thread) int {
	switch {
	case source.DumpsCore(signalOf(t)):
		return 2
	case t.Exception != nil:
		return 1
	}
	return 0
}

// faultOf returns what the exception of t proves about its signal, or nil.
func faultOf(t *dumpfile.Thread) *cause.Fault {
	signal := signalOf(t)
	if signal == 0 {
		return nil
	}
	e := t.Exception
	isLLDBs := e.Flags == 0 && e.Address == t.Regs.PC()
	if fault := source.ParseSiginfo(siginfoOf(e)); fault != nil && !isLLDBs {
		return fault
	}
	if source.DumpsCore(signal) {
		return &cause.Fault{Signal: signal}
	}
	return nil
}

// siginfoOf puts together again the siginfo_t that Breakpad or Crashpad took apart.
func siginfoOf(e *dumpfile.Exception) []byte {
	union := e.Address
	wasSent := int32(e.Flags) <= 0
	if wasSent && union == 0 && len(e.Parameters) > 0 {
		union = e.Parameters[0]
	}
	// Each of si_signo and si_code is followed by four bytes that do not matter.
	info := binary.LittleEndian.AppendUint64(nil, uint64(e.Code))
	info = binary.LittleEndian.AppendUint64(info, uint64(e.Flags))
	return binary.LittleEndian.AppendUint64(info, union)
}
