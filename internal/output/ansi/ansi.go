// Package ansi colors text for a terminal.
package ansi

// A Palette colors text if it is true, and leaves it plain otherwise.
type Palette bool

// A Color is an ECMA-48 "select graphic rendition" sequence.
type Color string

// The colors that the text formats use.
const (
	Bold   Color = "\x1b[1m"
	Faint  Color = "\x1b[2m"
	Red    Color = "\x1b[31m"
	Green  Color = "\x1b[32m"
	Yellow Color = "\x1b[33m"

	reset Color = "\x1b[m"
)

// Open appends what starts text in color c.
func (p Palette) Open(b []byte, c Color) []byte {
	if p {
		return append(b, c...)
	}
	return b
}

// Close appends what ends colored text.
func (p Palette) Close(b []byte) []byte { return p.Open(b, reset) }

// Paint appends s in color c.
func (p Palette) Paint(b []byte, c Color, s string) []byte {
	b = p.Open(b, c)
	b = append(b, s...)
	return p.Close(b)
}
