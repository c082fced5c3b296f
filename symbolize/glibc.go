package symbolize

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/unwinding/codeflow"
	"example.com/unspool/module"
)

const (
	// maxPathStarts is how many places in a line are tried as the start of a path.
	maxPathStarts = 16
	// minPageSize divides every load address.
	minPageSize = 4096
)

// glibcState is what one frame of a glibc backtrace says about the next.
type glibcState struct {
	afterTrampoline bool  // a signal handler returns there, so the next was interrupted
	strayIn         *file // the frame is in this file, and no call comes before it
	lookahead       codeflow.Lookahead
}

// A glibcFrame is a line of backtrace_symbols or backtrace_symbols_fd. The first
// puts a space before the square bracket.
//
//	./prog(+0x2dcb)[0x55d0c8a04dcb]     an ELF address
//	./prog(call+0xdb)[0x55d0c8a04dcb]   an offset from an exported symbol
//	./prog[0x401156], ./prog() [0x...]  in a program that is not position-independent
//	[0x401156]                          in a static one, or in no file
type glibcFrame struct {
	pathEnd   int
	symbol    string
	offset    uint64
	hasOffset bool
	pc        uint64
}

// readGlibc reads a frame, given its square bracket.
func (a *annotator) readGlibc(line []byte, floor, bracket int) (m mention, ok bool) {
	s := scanner{line: line, pos: bracket}
	s.expect("[0x")
	frame := glibcFrame{pathEnd: bracket, pc: s.hex()}
	s.expect("]")
	if s.failed {
		return m, false
	}
	frame.readBrackets(line, floor)
	interrupted, strayIn := a.glibc.afterTrampoline, a.glibc.strayIn
	a.glibc.strayIn = nil

	var f *file
	f, m.start = a.findGlibcFile(line, floor, &frame)
	m.end, m.isFrame = s.pos, true
	// On arm64 and riscv64 the trampoline is in the vDSO. Under qemu it is in no file.
	name := string(line[m.start:frame.pathEnd])
	isBare := name == "" && !frame.hasOffset
	a.glibc.afterTrampoline = isVDSO(name) || isBare
	if f == nil || !a.files.usable(a.ctx, f) {
		return m, true
	}
	addr, ok := a.elfAddress(f, &frame)
	if !ok {
		return m, true
	}

	code := a.glibc.examine(f, addr)
	a.glibc.afterTrampoline = code == trampoline
	if code == stray && !interrupted {
		// One may be the faulting PC, which some handlers put into the list. Two are not.
		if strayIn == f {
			a.files.warn(f.name, fmt.Errorf("%s: the log's return addresses follow no calls: if it has been rebuilt, its names are wrong", f.name))
		}
		a.glibc.strayIn = f
	}
	if code == afterCall && !interrupted {
		addr-- // The return address may be on the next line, or in the next function.
	}
	m.locations = a.lookUp(f, addr)
	return m, true
}

// readBrackets reads "(symbol+0x10)" or "()" if that stands before pathEnd.
func (g *glibcFrame) readBrackets(line []byte, floor int) {
	before := bytes.TrimSuffix(line[floor:g.pathEnd], []byte(" "))
	if !bytes.HasSuffix(before, []byte(")")) {
		return
	}
	closing := floor + len(before) - 1
	opening := openingBracket(line, floor, closing)
	if opening < 0 {
		return
	}
	inside := string(line[opening+1 : closing])
	if inside != "" {
		plus := strings.LastIndexByte(inside, '+')
		offset, err := strconv.ParseUint(inside[plus+1:], 0, 64)
		if plus < 0 || err != nil {
			return
		}
		g.symbol, g.offset, g.hasOffset = inside[:plus], offset, true
	}
	g.pathEnd = opening
}

// findGlibcFile returns the file of a frame, or nil, and where its path starts. That is
// not marked: the log has its prefix, and the path, which is argv[0], may have spaces.
// So the longest text that names a file is taken.
func (a *annotator) findGlibcFile(line []byte, floor int, frame *glibcFrame) (f *file, start int) {
	starts := pathStarts(line, floor, frame.pathEnd)
	if len(starts) == 0 {
		if frame.hasOffset {
			return nil, frame.pathEnd
		}
		return a.files.executable, frame.pathEnd
	}
	for _, start := range slices.Backward(starts) {
		if name := string(line[start:frame.pathEnd]); a.files.atPath(name) != nil {
			return a.files.named(name), start
		}
	}
	// A file that the user has given is matched by its base name, which takes no more text.
	for _, start := range starts {
		if f := a.files.named(string(line[start:frame.pathEnd])); f != nil {
			return f, start
		}
	}
	name := string(line[starts[0]:frame.pathEnd])
	if frame.hasOffset {
		return a.files.namedLoosely(name), starts[0]
	}
	// This may be no frame at all, but something like "buffer[0x10]".
	return a.files.asExecutable(name), starts[0]
}

// pathStarts lists the places at which a path that ends at end may start, nearest first.
func pathStarts(line []byte, floor, end int) (starts []int) {
	if end == floor || line[end-1] == ' ' || line[end-1] == '\t' {
		return nil
	}
	for i := end - 1; i >= max(floor, end-maxName) && len(starts) < maxPathStarts; i-- {
		if i == floor || mayPrecedePath(line[floor:i]) {
			starts = append(starts, i)
		}
	}
	return starts
}

// mayPrecedePath reports whether text ends as the prefix of a log might.
func mayPrecedePath(text []byte) bool {
	if strings.IndexByte(" \t\x00\"'=:,;|>])", text[len(text)-1]) >= 0 {
		return true
	}
	// JSON and rsyslog spell a line break so.
	for _, suffix := range []string{`\n`, `\t`, "#012", byteOrderMark} {
		if bytes.HasSuffix(text, []byte(suffix)) {
			return true
		}
	}
	// So does a change of color end.
	parameters, isColor := bytes.CutSuffix(text, []byte("m"))
	return isColor && bytes.HasSuffix(bytes.TrimRight(parameters, "0123456789;"), []byte("\x1b["))
}

// elfAddress returns the address in f of a frame, unless the two cannot go together.
func (a *annotator) elfAddress(f *file, frame *glibcFrame) (addr uint64, ok bool) {
	var isFixed, holdsPC bool
	_ = f.use(func(o *objfile.OpenModule) { // It was usable.
		isFixed = o.Main.Type == elf.ET_EXEC
		holdsPC = slices.ContainsFunc(o.Main.Sections, func(s objfile.Section) bool {
			return s.Flags&elf.SHF_EXECINSTR != 0 && frame.pc-s.Addr <= s.Size
		})
	})
	if !frame.hasOffset {
		return frame.pc, isFixed && holdsPC
	}
	addr = frame.offset
	if frame.symbol != "" {
		start, err := a.files.symbolizer.Address(f.module, frame.symbol)
		if err != nil {
			a.files.warn(f.name, fmt.Errorf("%s: %w: it has no symbol %s", f.name, module.ErrMismatch, frame.symbol))
			return 0, false
		}
		addr += start
	}
	loadBias := frame.pc - addr
	if isFixed && frame.symbol == "" {
		// The offset of a program that is not position-independent may count from its start.
		return frame.pc, true
	}
	if loadBias%minPageSize != 0 || (isFixed && loadBias != 0) {
		a.files.warn(f.name, fmt.Errorf("%s: %w: its code is not where the log has it", f.name, module.ErrMismatch))
		return 0, false
	}
	return addr, true
}

// A codeKind is what the code at an address of a backtrace says of that address.
type codeKind uint8

const (
	afterCall  codeKind = iota // it is a return address, or the code is not at hand
	trampoline                 // a signal handler returns to it
	stray                      // it is neither
)

// x86Trampoline is glibc's __restore_rt: mov $15, %rax; syscall.
const x86Trampoline = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

func (g *glibcState) examine(f *file, addr uint64) (kind codeKind) {
	_ = f.use(func(o *objfile.OpenModule) { // The lookup that follows reports any error.
		if bytes.HasPrefix(o.Main.At(addr), []byte(x86Trampoline)) {
			kind = trampoline
			return
		}
		before := o.Main.At(addr - codeflow.MaxCallSize)
		if len(before) < codeflow.MaxCallSize {
			return
		}
		if !g.lookahead.EndsInCall(o.Main.Arch, before[:codeflow.MaxCallSize], addr) {
			kind = stray
		}
	})
	return kind
}
