package textio

import "io"

// A FlushingReader sends the answers so far before it waits for more input. A
// program that drives a command through pipes gets each answer at once, and
// a long list does not cost a write for each line.
type FlushingReader struct {
	In    io.Reader
	Flush func() error
}

func (r FlushingReader) Read(p []byte) (int, error) {
	if err := r.Flush(); err != nil {
		return 0, err
	}
	return r.In.Read(p)
}
