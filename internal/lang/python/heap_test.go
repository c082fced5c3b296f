package python

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// A heap is the memory of a made-up interpreter, with one thread in one call of the loop.
// That of real ones cannot be damaged at a chosen place.
type heap struct {
	machine.Bytes
	layout
	minor                  int
	runtime, state, anchor uint64
	frames, codes, names   []uint64 // innermost first
}

const (
	heapStart = 0x10000
	heapTID   = 77
)

func (h *heap) allocate(size uint64) uint64 {
	addr := source.EndOf(h.Bytes)
	h.Data = append(h.Data, make([]byte, (size+15)&^7)...)
	return addr
}

func (h *heap) put(addr, value uint64) { binary.LittleEndian.PutUint64(h.Data[addr-h.Addr:], value) }

func (h *heap) putInt(addr uint64, value int) {
	binary.LittleEndian.PutUint32(h.Data[addr-h.Addr:], uint32(value))
}

func (h *heap) newString(text string) uint64 {
	addr := h.allocate(h.stringASCIIData + uint64(len(text)))
	h.put(addr+h.stringLength, uint64(len(text)))
	h.putInt(addr+h.stringState, 1<<h.stringKindBit|1<<h.stringCompactBit|1<<h.stringASCIIBit)
	copy(h.Data[addr-h.Addr+h.stringASCIIData:], text)
	return addr
}

// newHeap has a frame for each of functions, innermost first.
func newHeap(b build, functions ...string) *heap {
	h := &heap{Bytes: machine.Bytes{Addr: heapStart}, layout: layouts[b], minor: b.minor}
	// Only a word or two of these two are read, so they may start before the heap.
	h.runtime = h.allocate(8) - h.interpretersHead
	sub := h.allocate(h.threadsHead-h.interpreterNext) - h.interpreterNext
	h.state = h.allocate(384)
	h.put(h.runtime+h.interpretersHead, sub)
	h.put(sub+h.threadsHead, h.state)
	if h.threadID != 0 {
		h.put(h.state+h.threadID, heapTID)
	}
	codeType := h.allocate(h.typeBasicSize)
	h.put(codeType+h.typeBasicSize, h.codeSize)
	file := h.newString("a.py")
	lines := h.allocate(h.bytesData + 2)
	h.put(lines+h.bytesSize, 2)
	table := []byte{0x80 | locationNoColumns<<3, 2} // one instruction, one line on
	if h.minor == 10 {
		table = []byte{2, 1}
	}
	copy(h.Data[lines-h.Addr+h.bytesData:], table)

	for i, name := range functions {
		code := h.allocate(h.codeSize)
		h.names = append(h.names, h.newString(name))
		h.put(code+h.objectType, codeType)
		h.put(code+h.codeName, h.names[i])
		h.put(code+h.codeFile, file)
		h.put(code+h.codeLineTable, lines)
		h.putInt(code+h.codeFirstLine, 10)
		if h.codeVersion != 0 {
			h.putInt(code+h.codeVersion, i+1)
		}
		frame := h.allocate(h.frameSize())
		h.put(frame+h.frameCode, code)
		if h.minor > 10 {
			h.put(frame+h.frameInstruction, code+h.codeSize)
		}
		if i > 0 {
			h.put(h.frames[i-1]+h.framePrevious, frame)
		}
		h.frames = append(h.frames, frame)
		h.codes = append(h.codes, code)
	}
	h.linkLoopCall()
	return h
}

func (h *heap) linkLoopCall() {
	h.anchor = h.allocate(h.frameSize())
	if h.threadFrame != 0 {
		h.put(h.state+h.threadFrame, h.frames[0])
	}
	if h.threadCFrame == 0 {
		h.Data[h.anchor-h.Addr+h.frameOwner] = byte(h.ownerEntry)
		h.put(h.frames[len(h.frames)-1]+h.framePrevious, h.anchor)
		return
	}
	h.put(h.state+h.threadCFrame, h.anchor)
	h.put(h.anchor+h.cframeFrame, h.frames[0])
	root := h.state + h.threadRootCFrame
	h.put(h.anchor+h.cframePrevious, root)
	h.put(root+h.cframePrevious, 0xbad) // as 3.10 may leave it
}

func (h *heap) reader() *Reader {
	return &Reader{interpreters: []*interpreter{newInterpreter(h.layout, h.minor, h.runtime)}}
}

// read returns the thread's frames as text, and the warnings. Its native stack ends at once,
// just below the anchor.
func (h *heap) read(r *Reader) (frames, warnings string) {
	p := &lang.Process{Memory: h, Threads: []source.Sample{{TID: heapTID}}, Warn: func(err error) { warnings += err.Error() }}
	p.Threads[0].Thread.Regs = machine.NewRegs(machine.AMD64, 1, h.anchor-8)
	(&Runtime{reader: r}).Read(p)
	for _, f := range p.Threads[0].Interpreted {
		frames += fmt.Sprintf("%s:%d ", f.Function, f.Line)
	}
	return strings.TrimSpace(frames), warnings
}

func TestDamageCostsOnlyWhatItHides(t *testing.T) {
	const all, unmapped = "a:11 b:11 c:11", 0xdead0000
	for name, c := range map[string]struct {
		damage          func(h *heap)
		frames, warning string
	}{
		"none":             {func(*heap) {}, all, ""},
		"cycle of frames":  {func(h *heap) { h.put(h.frames[2]+h.framePrevious, h.frames[1]) }, all, "leads back"},
		"cycle of threads": {func(h *heap) { h.put(h.state+h.threadNext, h.state) }, all, "leads back"},
		"lost frame":       {func(h *heap) { h.put(h.frames[1]+h.framePrevious, unmapped) }, "a:11 b:11", "0xdead0000 cannot be read"},
		"lost thread":      {func(h *heap) { h.put(h.state+h.threadNext, unmapped) }, all, "list of threads"},
		"no code":          {func(h *heap) { h.put(h.codes[1]+h.objectType, h.state) }, "a:11 :0 c:11", "no code object"},
		"no last code":     {func(h *heap) { h.put(h.frames[2]+h.frameCode, 0) }, "a:11 b:11", "cannot be read"},
		"no string":        {func(h *heap) { h.putInt(h.names[0]+h.stringState, 0) }, ":0 b:11 c:11", "no plain string"},
		"long name":        {func(h *heap) { h.put(h.names[0]+h.stringLength, 1<<62) }, ":0 b:11 c:11", "limit of 4096"},
		"long table": {func(h *heap) {
			h.put(word(h.Data, h.codes[0]-h.Addr+h.codeLineTable)+h.bytesSize, 1<<63)
		}, "", "limit of 16 MiB"},
		"no heap": {func(h *heap) { h.Data = h.Data[:8] }, "", "coredump_filter"},
	} {
		for b := range layouts {
			h := newHeap(b, "a", "b", "c")
			c.damage(h)
			frames, warnings := h.read(h.reader())
			if frames != c.frames || !strings.Contains(warnings, c.warning) || (c.warning == "") != (warnings == "") {
				t.Errorf("%s, %+v: got %q and the warning %q; want %q and %q", name, b, frames, warnings, c.frames, c.warning)
			}
		}
	}
}

func TestCallThatIsHalfLinkedIsLeftOut(t *testing.T) {
	h := newHeap(build{minor: 12}, "caller", "dead")
	h.put(h.frames[0]+h.framePrevious, 0)
	outer := h.anchor
	h.anchor = h.allocate(16)
	h.put(h.anchor+h.cframePrevious, outer)
	h.put(h.state+h.threadCFrame, h.anchor)
	for _, leftOver := range []uint64{0, 0xbad, h.frames[1]} {
		h.put(h.anchor+h.cframeFrame, leftOver)
		if frames, warnings := h.read(h.reader()); frames != "caller:11" || !strings.Contains(warnings, "left out") {
			t.Errorf("with %#x: got %q and the warning %q", leftOver, frames, warnings)
		}
	}
}

func TestReusedAddressIsNoticed(t *testing.T) {
	for b := range layouts {
		h := newHeap(b, "old")
		r := h.reader()
		h.read(r)
		// The new code object and its name lie just where the old ones did.
		copy(h.Data[h.names[0]-h.Addr+h.stringASCIIData:], "new")
		if h.codeVersion != 0 {
			h.putInt(h.codes[0]+h.codeVersion, 99)
		}
		if frames, _ := h.read(r); frames != "new:11" {
			t.Errorf("%+v: got %q", b, frames)
		}
	}
}

func TestThreadIsKnownByItsStack(t *testing.T) {
	for b := range layouts {
		h := newHeap(b, "a")
		r := h.reader()
		own, _ := r.AppendThread(nil, h, Thread{TID: 1, SP: h.anchor, StackEnd: h.anchor + 8})
		// A thread that runs no Python now has the ID.
		other, _ := r.AppendThread(nil, h, Thread{TID: 1, SP: h.anchor + 8, StackEnd: h.anchor + 4096})
		if len(own) != 1 || own[0].Anchor != h.anchor || len(other) != 0 {
			t.Errorf("%+v: got %+v, and for another stack %+v", b, own, other)
		}
	}
}

func TestLimitsOfOneReading(t *testing.T) {
	h := newHeap(build{minor: 13}, "a", "b", "c")
	in := h.reader().interpreters[0]
	in.begin(h)
	in.linksLeft = 2
	if frames, err := in.appendFrames(nil, h.state); len(frames) != 2 || !errors.Is(err, errTooLong) {
		t.Errorf("got %+v, %v", frames, err)
	}
	in.begin(h)
	in.bytesLeft = h.codeSize + 16
	if frames, err := in.appendFrames(nil, h.state); len(frames) != 1 || !errors.Is(err, errTooLarge) {
		t.Errorf("got %+v, %v", frames, err)
	}
}

func TestPathThatIsNotUTF8(t *testing.T) {
	if got := toUTF8([]byte{'a', 0, 0xff, 0xdc, 0xe9, 0}, 2); got != "a\xffé" {
		t.Errorf("got %q", got)
	}
}

func FuzzHeap(f *testing.F) {
	builds := slices.SortedFunc(maps.Keys(layouts), func(a, b build) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	var models []*heap
	for i, b := range builds {
		h := newHeap(b, "inner", "outer")
		models = append(models, h)
		var table []byte
		if h.own != nil {
			table = ownTable(b, h.layout)
		}
		f.Add(uint8(i), h.Data, table)
	}
	f.Fuzz(func(t *testing.T, which uint8, memory, table []byte) {
		h := *models[int(which)%len(models)]
		h.Data = memory
		if l, minor, err := ownLayout(table); err == nil {
			h.layout, h.minor = l, minor
		}
		in := h.reader().interpreters[0]
		readAll := func() (frames []unwind.InterpretedFrame) {
			in.begin(&h)
			in.bytesLeft = 1 << 16 // so that no run is spent on clearing a buffer
			states, _ := in.allStates()
			for _, state := range states {
				in.innermostAnchor(state)
				frames, _ = in.appendFrames(frames, state)
			}
			return frames
		}
		cold := readAll()
		withinLimit := in.bytesLeft > 1<<15
		if warm := readAll(); withinLimit && !slices.Equal(cold, warm) {
			t.Errorf("the cache changes %+v to %+v", cold, warm)
		}
	})
}
