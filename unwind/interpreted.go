package unwind

// An InterpretedFrame is a call of a function that an interpreter runs, and that so has no
// machine frame of its own. Zero fields are unknown.
type InterpretedFrame struct {
	Language        string // in lower case, such as "python"
	Function, File  string
	Line, StartLine int
	// Anchor is an address on the native stack, within the machine frame that runs the function.
	Anchor uint64
}
