package stacks

import "strconv"

// signalNames follows Linux's numbers, which the three architectures share and the host may not.
var signalNames = [...]string{
	1: "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
	"USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN",
	"TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
}

// SignalName returns a name such as SIGSEGV, or the number of a signal that has none.
func SignalName(number int) string {
	if 0 < number && number < len(signalNames) {
		return "SIG" + signalNames[number]
	}
	return strconv.Itoa(number)
}
