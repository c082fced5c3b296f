package symbolize

import (
	"bytes"
	"debug/elf"
	"fmt"
	"path"
	"regexp"
	"strconv"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/module"
)

// maxLinesToRegisters is how far after its heading the kernel's dump of registers has the PC.
const maxLinesToRegisters = 8

// A kernelMapping is what the kernel's print_vma_addr writes of the code that faulted:
// " in NAME[START+SIZE]", or in newer kernels " in NAME[OFFSET,START+SIZE]".
type kernelMapping struct {
	name        string // without its directory
	start, size uint64
	offset      uint64 // of the PC in the file
	hasOffset   bool
}

// kernelState is a fault whose PC is yet to come. Older kernels for arm64 and riscv64
// have it only in the registers that follow.
type kernelState struct {
	mapping   kernelMapping
	linesLeft int
}

var (
	// kernelHeading matches the line of x86-64, of arm64 and of riscv64, up to the name.
	kernelHeading = regexp.MustCompile(`(?:\bip[ :]([[:xdigit:]]+) sp[ :][[:xdigit:]]+ error[ :][[:xdigit:]]+|: unhandled (?:exception: |signal ).*?) in `)
	kernelCPU     = regexp.MustCompile(`^ likely on CPU \d+ \(core -?\d+, socket -?\d+\)`)
	kernelPC      = regexp.MustCompile(`\be?pc ?: ([[:xdigit:]]{16})\b`)
)

// readKernel reads the line about a signal that killed a process, given its last bracket.
//
//	k[4321]: segfault at 0 ip 00005648ca14552e sp 00007ffc... error 4 in k[152e,5648ca145000+1000]
//	traps: k[4321] trap divide error ip:5648ca14552e sp:7ffc... error:0 in k[5648ca145000+1000]
//	k[4321]: unhandled exception: DABT (lower EL), ESR 0x92000006, level 2 translation fault in k[aaaab5c10000+1000]
//	k[4321]: unhandled signal 11 code 0x1 at 0x0000000000000000 in k[52e,2ab5c10000+1000]
func (a *annotator) readKernel(line []byte, floor, bracket int) (m mention, ok bool) {
	s := scanner{line: line, pos: bracket + 1}
	mapping := kernelMapping{start: s.hex()}
	if s.skip(",") {
		mapping.offset, mapping.hasOffset = mapping.start, true
		mapping.start = s.hex()
	}
	s.expect("+")
	mapping.size = s.hex()
	s.expect("]")
	if s.failed {
		return m, false
	}
	m.start, m.end = bracket, s.pos+len(kernelCPU.Find(line[s.pos:]))
	before := line[max(floor, bracket-maxName):bracket]
	heading := kernelHeading.FindSubmatchIndex(before)
	if heading == nil {
		return m, true
	}
	mapping.name = string(before[heading[1]:])
	var pc uint64
	if heading[2] >= 0 {
		pc, _ = strconv.ParseUint(string(before[heading[2]:heading[3]]), 16, 64)
	} else if !mapping.hasOffset {
		a.kernel = kernelState{mapping: mapping, linesLeft: maxLinesToRegisters}
		return m, true
	}
	a.nameKernelFault(&m, mapping, pc)
	return m, true
}

// readRegisterLine reads the line that has the PC of an earlier heading.
func (a *annotator) readRegisterLine(line []byte) (m mention, ok bool) {
	if a.kernel.linesLeft == 0 {
		return m, false
	}
	a.kernel.linesLeft--
	match := kernelPC.FindSubmatchIndex(line)
	if match == nil || bytes.Contains(line[match[1]:], []byte(" in ")) {
		return m, false
	}
	a.kernel.linesLeft = 0
	pc, _ := strconv.ParseUint(string(line[match[2]:match[3]]), 16, 64) // Sixteen digits always fit.
	a.nameKernelFault(&m, a.kernel.mapping, pc)
	return m, true
}

// nameKernelFault needs pc only if the mapping has no offset.
func (a *annotator) nameKernelFault(m *mention, mapping kernelMapping, pc uint64) {
	if !mapping.hasOffset && pc-mapping.start >= mapping.size {
		return // The kernel names the next mapping if the PC is in none.
	}
	f := a.findKernelFile(mapping)
	if f == nil || !a.files.usable(a.ctx, f) {
		return
	}
	var addr uint64
	var err error
	if mapping.hasOffset {
		addr, err = f.module.Addr(mapping.offset)
	} else if start, ok := mapping.elfStartIn(f); ok {
		addr = start + (pc - mapping.start)
	} else {
		err = fmt.Errorf("%s: %w: it has no code of the size that the kernel mapped", f.name, module.ErrMismatch)
	}
	if err != nil {
		a.files.warn(f.name, err)
		return
	}
	m.locations = a.lookUp(f, addr)
}

// systemDirs are where a file that is known only by its base name is looked for.
var systemDirs = []string{
	"/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/libexec",
	"/usr/local/lib", "/usr/lib64", "/lib64", "/usr/lib", "/lib",
	"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib/riscv64-linux-gnu",
	"/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu", "/lib/riscv64-linux-gnu",
}

// findKernelFile warns if it returns nil. A file that the user has not pointed out must
// have code of the mapping's size: a system's log is about many programs.
func (a *annotator) findKernelFile(mapping kernelMapping) *file {
	if f := a.files.named(mapping.name); f != nil {
		return f
	}
	candidates := []*file{a.files.asExecutable(mapping.name)}
	for _, dir := range systemDirs {
		candidates = append(candidates, a.files.atPath(path.Join(dir, mapping.name)))
	}
	for _, f := range candidates {
		if f == nil {
			continue
		}
		if _, fits := mapping.elfStartIn(f); fits {
			return f
		}
	}
	a.files.warnMissing(mapping.name)
	return nil
}

// elfStartIn returns the ELF address of the mapping's start, if just one segment of
// code in f takes as many pages. The log does not say how large a page is.
func (k kernelMapping) elfStartIn(f *file) (start uint64, ok bool) {
	var segments []elf.ProgHeader
	_ = f.use(func(o *objfile.OpenModule) { segments = o.Layout().Segments }) // Then nothing fits.
	for _, page := range []uint64{minPageSize, 16 << 10, 64 << 10} {
		fitting := 0
		for _, p := range segments {
			first := p.Vaddr &^ (page - 1)
			end := (p.Vaddr + p.Memsz + page - 1) &^ (page - 1)
			if objfile.IsCodeSegment(p) && end-first == k.size && k.start%page == 0 {
				start = first
				fitting++
			}
		}
		if fitting > 0 {
			return start, fitting == 1
		}
	}
	return 0, false
}
