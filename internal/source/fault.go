package source

import (
	"encoding/binary"
	"strconv"

	"example.com/unspool/cause"
)

// Linux's numbers of signals, which the three architectures share and the host may not.
const (
	SIGQUIT = 3
	SIGILL  = 4
	SIGTRAP = 5
	SIGABRT = 6
	SIGBUS  = 7
	SIGFPE  = 8
	SIGSEGV = 11
	SIGSYS  = 31
)

// Values of si_code that any signal may have, from include/uapi/asm-generic/siginfo.h.
// Those between siUser and siKernel are the kernel's, and each signal has its own.
const (
	siKernel = 0x80
	siUser   = 0
	siQueue  = -1
	siTkill  = -6
)

var sharedCodes = map[int]string{
	siKernel: "SI_KERNEL", siUser: "SI_USER", siQueue: "SI_QUEUE", -2: "SI_TIMER", -3: "SI_MESGQ",
	-4: "SI_ASYNCIO", -5: "SI_SIGIO", siTkill: "SI_TKILL", -7: "SI_DETHREAD", -60: "SI_ASYNCNL",
}

var codesOfSignal = map[int][]string{
	SIGILL:  {1: "ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP", "ILL_PRVOPC", "ILL_PRVREG", "ILL_COPROC", "ILL_BADSTK", "ILL_BADIADDR"},
	SIGTRAP: {1: "TRAP_BRKPT", "TRAP_TRACE", "TRAP_BRANCH", "TRAP_HWBKPT", "TRAP_UNK", "TRAP_PERF"},
	SIGBUS:  {1: "BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR", "BUS_MCEERR_AR", "BUS_MCEERR_AO"},
	SIGFPE:  {1: "FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV", "FPE_FLTOVF", "FPE_FLTUND", "FPE_FLTRES", "FPE_FLTINV", "FPE_FLTSUB", 14: "FPE_FLTUNK", "FPE_CONDTRAP"},
	SIGSEGV: {1: "SEGV_MAPERR", "SEGV_ACCERR", "SEGV_BNDERR", "SEGV_PKUERR", "SEGV_ACCADI", "SEGV_ADIDERR", "SEGV_ADIPERR", "SEGV_MTEAERR", "SEGV_MTESERR", "SEGV_CPERR"},
	SIGSYS:  {1: "SYS_SECCOMP", "SYS_USER_DISPATCH"},
}

// codeName returns the name of a signal's si_code, or else its number.
func codeName(signal, code int) string {
	if name, ok := sharedCodes[code]; ok {
		return name
	}
	if names := codesOfSignal[signal]; code > 0 && code < len(names) && names[code] != "" {
		return names[code]
	}
	return strconv.Itoa(code)
}

// DumpsCore reports whether a signal dumps core by default, which is what makes it a fault.
func DumpsCore(signal int) bool {
	const sigxcpu, sigxfsz = 24, 25
	switch signal {
	case SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, sigxcpu, sigxfsz, SIGSYS:
		return true
	}
	return false
}

// NewFault returns the Fault for a signal with that si_code and si_addr. The address
// is dropped if the code says that there is none. A Tracer works out the Region.
func NewFault(signal, code int, addr uint64) *cause.Fault {
	f := makeFault(signal, code, addr)
	return &f
}

func makeFault(signal, code int, addr uint64) cause.Fault {
	f := cause.Fault{Signal: signal}
	f.Code = codeName(signal, code)
	raisedByInstruction := code > siUser && code < siKernel && codesOfSignal[signal] != nil
	// These two come with an address of zero, whatever was touched.
	addressIsLost := f.Code == "SEGV_MTEAERR" || f.Code == "SEGV_CPERR"
	if raisedByInstruction && !addressIsLost {
		f.Address, f.HasAddress = addr, true
	}
	return f
}

// SiginfoSize is how much of a siginfo_t ParseSiginfo reads.
const SiginfoSize = 24

// ParseSiginfo returns the Fault in a siginfo_t, or nil if the bytes cannot be one.
func ParseSiginfo(info []byte) *cause.Fault {
	f, ok := ReadSiginfo(info)
	if !ok {
		return nil
	}
	return &f
}

// ReadSiginfo is ParseSiginfo without an allocation.
func ReadSiginfo(info []byte) (f cause.Fault, ok bool) {
	// These are the offsets of its fields. si_addr and si_pid are in a union.
	const siSigno, siCode, siAddr, siPID = 0, 8, 16, 16
	const maxSignal = 64
	if len(info) < SiginfoSize {
		return f, false
	}
	signal := int(int32(binary.LittleEndian.Uint32(info[siSigno:])))
	code := int(int32(binary.LittleEndian.Uint32(info[siCode:])))
	isCode := sharedCodes[code] != "" || (code > siUser && code < siKernel)
	if signal < 1 || signal > maxSignal || !isCode {
		return f, false
	}
	f = makeFault(signal, code, binary.LittleEndian.Uint64(info[siAddr:]))
	if code == siUser || code == siTkill || code == siQueue {
		f.Sender = int(int32(binary.LittleEndian.Uint32(info[siPID:])))
	}
	return f, true
}
