package sourceline

// A Location is one source-level frame. Zero fields are unknown.
type Location struct {
	Function      string // for display
	Linkage       string // as the linker saw it
	Offset        uint64 // from the start of the enclosing symbol or range; 0 if Inlined
	File          string
	Line, Column  int
	StartLine     int  // where Function is declared
	Discriminator int  // tells apart the blocks of code on one line
	Inlined       bool // inlined into the next Location
}
