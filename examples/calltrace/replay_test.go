package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/symbol"
)

// A script writes the trace of an imagined program, in which the function at
// 0xN00 has 0x100 bytes of code and a frame of 0x20.
type script struct {
	blocks []byte
	events []byte
	stack  []event
	now    uint64
	paused uint64 // before the block that is being written
}

func (s *script) emit(e event, exit uint64) {
	s.events, _ = binary.Append(s.events, le, []uint64{(1000+s.now)<<1 | exit, e.function, e.site, e.pc, e.sp})
}

func (s *script) enter(function uint64) *script {
	e := event{function: function, site: 0x10, pc: function + 8, sp: 1<<40 - 0x20*uint64(len(s.stack))}
	if n := len(s.stack); n > 0 {
		e.site = s.stack[n-1].function + 0x10 + function>>8
	}
	s.stack = append(s.stack, e)
	s.emit(e, 0)
	return s
}

func (s *script) exit() *script {
	s.emit(s.stack[len(s.stack)-1], 1)
	return s.jump(1)
}

func (s *script) pause(ns uint64) *script { s.paused = ns; return s.wait(ns) }
func (s *script) jump(frames int) *script { s.stack = s.stack[:len(s.stack)-frames]; return s }
func (s *script) wait(ns uint64) *script  { s.now += ns; return s }

// block makes the events so far a block of the given thread.
func (s *script) block(thread uint32) *script {
	s.blocks, _ = binary.Append(s.blocks, le, []uint32{eventBlock, uint32(blockHeadSize + eventsHeadSize + len(s.events)), thread, 100 + thread})
	s.blocks = le.AppendUint64(append(s.blocks, "name\x1b\xff\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"...), s.paused)
	s.blocks = append(s.blocks, s.events...)
	s.events, s.paused = nil, 0
	return s
}

func (s *script) bytes() []byte {
	h := header{Magic: [8]byte([]byte(magic)), PID: 7, HookCost: 10, Exited: 1}
	h.Used = uint64(binary.Size(h) + len(s.blocks))
	data, _ := binary.Append(nil, le, h)
	return append(data, s.blocks...)
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "trace")
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample() *script {
	s := new(script)
	s.enter(0x100).wait(100)
	s.enter(0x200).wait(20).enter(0x200).wait(50).block(1).pause(3000).exit().wait(20).exit().wait(100) // recursion
	s.enter(0x300).wait(30).enter(0x300).wait(15).jump(2)                                               // longjmp
	s.enter(0x200).wait(200).exit().wait(100).exit().block(1)
	s.emit(event{function: 0x400}, 1) // an exit from nowhere
	return s.wait(5).enter(0x200).wait(40).exit().block(2)
}

func TestTimesAddUp(t *testing.T) {
	trace := save(t, sample().bytes())
	wantEqual(t, "text", calltrace(t, 0, trace), `events 13, threads 2, unmatched exits 1, unclosed entries 2
traced time 675 ns; hook cost 10 ns an event, included

     calls  inclusive       self        p50        p99        max  function
         4     330 ns     330 ns      50 ns     200 ns     200 ns  0x200
         1     635 ns     315 ns     635 ns     635 ns     635 ns  0x100
         2      30 ns      30 ns       0 ns      30 ns      30 ns  0x300

       tid     events      calls       time      depth  unmatched   unclosed  thread
       101         10          6     635 ns          3          0          2  name��
       102          3          1      40 ns          1          1          0  name��
`)
	wantEqual(t, "folded", calltrace(t, 0, trace, "--format", "folded"),
		"0x100 315\n0x100;0x200 240\n0x100;0x200;0x200 50\n0x100;0x300 30\n0x200 40\n")
	wantEqual(t, "less 10 ns between events", calltrace(t, 0, trace, "--format", "folded", "--subtract-overhead"),
		"0x100 275\n0x100;0x200 210\n0x100;0x200;0x200 40\n0x100;0x300 20\n0x200 30\n")
	wantText(t, calltrace(t, 0, trace, "--format", "callers"), "2     290 ns     240 ns  0x200 <- 0x111\n")
	wantText(t, calltrace(t, 0, trace, "--format", "chrome"), `{"ph":"E","pid":7,"tid":101,"ts":3.635,"name":"0x100"}`)
}

func imagined(addr uint64) []symbol.Location {
	name := fmt.Sprintf("f;%x", addr>>8)
	return []symbol.Location{{Function: name, Linkage: name, Offset: addr & 0xff}}
}

// stackLog is an observer that notes the depth of each entry.
type stackLog struct {
	noObserver
	depths []int
}

func (l *stackLog) enter(th *thread, _ *call) { l.depths = append(l.depths, len(th.stack)) }

func TestRandomJumps(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		s, want := new(script), []int{}
		for range 300 {
			switch n := len(s.stack); {
			case n == 0 || rng.IntN(10) < 6:
				s.enter(0x100 * (1 + rng.Uint64N(3)))
				want = append(want, n+1)
			case rng.IntN(4) == 0:
				s.jump(1 + rng.IntN(n))
			default:
				s.exit()
			}
		}
		trace, _ := openTrace(bytes.NewReader(s.block(1).bytes()))
		var log stackLog
		if p, err := replay(trace, newIndex(imagined), 0, &log); err != nil || p.threads[1].Unmatched != 0 || !slices.Equal(log.depths, want) {
			t.Fatalf("depths are %v (%v), want %v", log.depths, err, want)
		}
	}
}

func TestPercentiles(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		var h histogram
		values := make([]uint64, 1+rng.IntN(400))
		for i := range values {
			values[i] = rng.Uint64() >> (1 + rng.IntN(63))
			h.add(values[i])
		}
		slices.Sort(values)
		for _, p := range []uint64{50, 99} {
			want := values[int(math.Ceil(float64(len(values)*int(p))/100))-1]
			if got := h.percentile(p); distance(got, want) > want/16 {
				t.Fatalf("p%d = %d, want %d", p, got, want)
			}
		}
		wantEqual(t, "max", h.max, slices.Max(values))
	}
}

func TestFoldedKeepsItsTotalPastTheDepthLimit(t *testing.T) {
	s := new(script)
	for range maxFoldedDepth + 10 {
		s.enter(0x100)
	}
	var stdout, stderr strings.Builder
	run([]string{"--format=folded", save(t, s.wait(7).exit().wait(5).exit().block(1).bytes())}, &stdout, &stderr)
	wantEqual(t, "total", foldedTotal(t, stdout.String()), 12)
	wantText(t, stderr.String(), "4096 deep")
}

func TestMemoryDoesNotGrowWithEvents(t *testing.T) {
	s := new(script)
	for range 30 {
		for range 4000 {
			s.enter(0x100).wait(3).enter(0x200).wait(9).exit().exit()
		}
		s.block(1)
	}
	trace := save(t, s.bytes())
	for _, format := range []string{"text", "folded"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		calltrace(t, 0, "--format", format, trace)
		runtime.ReadMemStats(&after)
		if n := after.TotalAlloc - before.TotalAlloc; n > 4<<20 {
			t.Errorf("%s allocates %d bytes for a trace of %d", format, n, len(s.blocks))
		}
	}
}

func TestDiff(t *testing.T) {
	trace := func(first, second, other uint64) string {
		s := new(script).enter(0x100).wait(first).exit().enter(0x200).wait(second).exit()
		return save(t, s.enter(other).wait(10).exit().block(1).bytes())
	}
	base, next := trace(1000, 100, 0x300), trace(980, 150, 0x400)
	saved := save(t, []byte(calltrace(t, 0, "--format=json", base)))
	for _, base := range []string{base, saved} {
		wantEqual(t, "diff", calltrace(t, 0, "diff", base, next, "--threshold", "2.5%", "--fail-over", "50"), `      base        new     change  self by function
    100 ns     150 ns     +50.0%  0x200
   1.11 us    1.14 us      +2.7%  (total)
     10 ns       0 ns       gone  0x300
      0 ns      10 ns        new  0x400
`)
	}
	wantText(t, calltrace(t, exitRegression, "diff", base, next, "--fail-over", "49", "--threshold", "90"), "+50.0%  0x200", "0x200 by +50.0%")
	calltrace(t, 0, "diff", base, next, "--fail-over", "10", "--min-time", "200ns")
	calltrace(t, 0, "diff", base, next, "--fail-over", "0", "--key", "calls")
	wantText(t, calltrace(t, exitFailure, "diff", saved, next, "--subtract-overhead"), "both or neither")
}

func TestBadInput(t *testing.T) {
	data := sample().bytes()
	cut := calltrace(t, 0, save(t, data[:len(data)-1]))
	wantText(t, cut, "NOTICE: the capture stopped early: the file has been cut short", "events 12,")
	data[binary.Size(header{})+7] = 0xff
	wantText(t, calltrace(t, exitFailure, save(t, data)), "trace: damaged block at byte 48")
	wantText(t, calltrace(t, exitFailure, save(t, []byte("hello"))), "trace: not a trace")
	for _, args := range []string{"", "a b", "--format=xml a", "--key=self a", "diff a", "diff --key=x a b", "diff --fail-over=-1 a b"} {
		calltrace(t, exitUsage, strings.Fields(args)...)
	}
	wantText(t, calltrace(t, 0, "diff", "--help"), "-fail-over PERCENT")
}

func FuzzTrace(f *testing.F) {
	s := sample()
	f.Add(s.bytes())
	s.blocks, _ = binary.Append(s.blocks, le, []uint32{moduleBlock, blockHeadSize + moduleSize + 8})
	s.blocks = append(s.blocks, bytes.Repeat([]byte{'m'}, moduleSize+8)...)
	f.Add(s.bytes())
	f.Fuzz(checkConsistent)
}

func TestEachByteDamaged(t *testing.T) {
	data := sample().bytes()
	for i, was := range data {
		checkConsistent(t, data[:i])
		for _, flip := range []byte{1, 0x80, 0xff, was} {
			data[i] = was ^ flip
			checkConsistent(t, data)
		}
		data[i] = was
	}
}

// checkConsistent holds for any trace that can be read at all.
func checkConsistent(t *testing.T, data []byte) {
	trace, err := openTrace(bytes.NewReader(data))
	if err != nil {
		return
	}
	tree := newCallTree()
	p, err := replay(trace, newIndex(imagined), uint64(trace.header.HookCost), tree)
	if err != nil {
		return
	}
	r := newReport(trace, p, true)
	writeText(io.Discard, r, allRows)
	var folded strings.Builder
	tree.root.write(&folded, nil)
	s := r.Summary
	if got := foldedTotal(t, folded.String()); got != s.Time || s.Events != 2*s.Calls-s.Unclosed+s.Unmatched {
		t.Errorf("the folded total is %d, and the summary %+v", got, s)
	}
}
