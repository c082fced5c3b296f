package main

import (
	"encoding/json"
	"fmt"
	"io"
)

// A chromeWriter is an observer that streams the Trace Event Format, which
// Perfetto and chrome://tracing open.
type chromeWriter struct {
	w     io.Writer
	pid   uint32
	names map[*function]string // quoted
}

func newChromeWriter(w io.Writer, pid uint32) *chromeWriter {
	fmt.Fprintf(w, `{"displayTimeUnit":"ns","traceEvents":[`+"\n"+
		`{"ph":"M","pid":%d,"name":"process_name","args":{"name":"calltrace"}}`, pid)
	return &chromeWriter{w, pid, map[*function]string{}}
}

func (c *chromeWriter) enter(th *thread, call *call) { c.event('B', th, call.function) }
func (c *chromeWriter) leave(th *thread, call *call) { c.event('E', th, call.function) }

func (c *chromeWriter) event(phase byte, th *thread, f *function) {
	if c.names[f] == "" {
		c.names[f] = quote(f.Function)
	}
	// Pauses stay on the timeline, to keep the threads in step. Its unit is the microsecond.
	now := th.clock + th.paused
	fmt.Fprintf(c.w, ",\n"+`{"ph":"%c","pid":%d,"tid":%d,"ts":%d.%03d,"name":%s}`,
		phase, c.pid, th.tid, now/1000, now%1000, c.names[f])
}

func (c *chromeWriter) finish(r *report) {
	for _, t := range r.Threads {
		fmt.Fprintf(c.w, ",\n"+`{"ph":"M","pid":%d,"tid":%d,"name":"thread_name","args":{"name":%s}}`, c.pid, t.TID, quote(t.Name))
	}
	fmt.Fprint(c.w, "\n]}\n")
}

func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string cannot fail
	return string(quoted)
}
