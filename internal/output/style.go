package output

// A palette colours text if it is true.
type palette bool

// A colour is an ECMA-48 "select graphic rendition" sequence.
type colour string

const (
	plain  colour = "\x1b[m"
	bold   colour = "\x1b[1m"
	faint  colour = "\x1b[2m"
	red    colour = "\x1b[31m"
	green  colour = "\x1b[32m"
	yellow colour = "\x1b[33m"
)

func (p palette) open(b []byte, c colour) []byte {
	if p {
		return append(b, c...)
	}
	return b
}

func (p palette) close(b []byte) []byte { return p.open(b, plain) }

func (p palette) paint(b []byte, c colour, s string) []byte {
	return p.close(append(p.open(b, c), s...))
}
