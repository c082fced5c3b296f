package main

import (
	"context"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"example.com/unspool/capture"
)

// Ctrl-C is how "perf record -o - | unspool stack -" is meant to end, and the terminal
// sends it to both. So the first one only ends the input. The command writes what it
// has read, and then dies of the signal after all.

const (
	// writerGrace is how long the writer of the pipe gets to send the rest, and close it.
	writerGrace = 2 * time.Second
	// pollInterval is how often a read that waits looks at whether that time is up.
	pollInterval = 100 * time.Millisecond
)

var (
	// pipeToEnd is the input that the next Ctrl-C is to end, or nil.
	pipeToEnd atomic.Pointer[pipe]
	// interrupted says that one has done so.
	interrupted atomic.Bool
)

// A pipe is a standard input that can be ended from this side.
type pipe struct {
	file  *os.File
	ctx   context.Context // ends with the input
	cease context.CancelFunc
}

// pipeOf returns nil for a stream that is no pipe or socket.
func pipeOf(stream io.Reader) *pipe {
	info := statStream(stream)
	if info == nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return nil
	}
	p := &pipe{file: stream.(*os.File)}
	p.ctx, p.cease = context.WithCancel(context.Background())
	return p
}

func (p *pipe) Read(b []byte) (int, error) {
	for p.ctx.Err() == nil {
		if awaitInput(p.file, pollInterval) {
			return p.file.Read(b)
		}
	}
	return 0, io.EOF
}

// finishOnInterrupt makes Ctrl-C end the input and not the command, if that is a
// stream of samples. A file that is written whole or not at all still gets nothing.
// The context that it returns ends when no more time is to be spent on waiting.
func (src *input) finishOnInterrupt(out *destination) context.Context {
	if src.pipe == nil || src.reader.Format() == capture.Core || out.target != "" {
		return context.Background()
	}
	pipeToEnd.Store(src.pipe)
	cleanups.watch.Do(watchSignals)
	return src.pipe.ctx
}

// endInput handles a Ctrl-C, and reports whether there was an input for it to end.
func endInput() bool {
	p := pipeToEnd.Swap(nil)
	if p == nil {
		return false
	}
	interrupted.Store(true)
	time.AfterFunc(writerGrace, p.cease)
	return true
}
