// Package coretest writes ELF cores in the layout of the Linux kernel, for the
// machines and the sizes of which a test cannot get a real one.
package coretest

import (
	"debug/elf"
	"encoding/binary"
	"strconv"

	"example.com/unspool/machine"
)

const pageSize = 4096

// A Core describes a process.
type Core struct {
	Arch     machine.Arch
	PID      int
	Name     string
	Signal   int
	Threads  []Thread
	Aux      [][2]uint64 // type and value
	Segments []Segment
}

// A Thread has its registers by the names that snapshots use.
type Thread struct {
	TID   int
	Regs  map[string]uint64
	Notes []Note // further register sets
}

// A Note is a register set that belongs to "LINUX".
type Note struct {
	Type uint32
	Data []byte
}

// A Segment is a mapping. With a Path it is listed in NT_FILE too.
type Segment struct {
	Start, End uint64
	Flags      elf.ProgFlag
	Data       []byte // padded with zeros to whole pages
	Path       string
	Offset     uint64
}

// machines has the registers in the order of each elf_gregset_t.
var machines = map[machine.Arch]struct {
	id   elf.Machine
	regs []string
}{
	machine.AMD64: {elf.EM_X86_64, []string{
		"r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx", "rsi", "rdi",
		"orig_rax", "rip", "cs", "eflags", "rsp", "ss", "fs_base", "gs_base", "ds", "es", "fs", "gs",
	}},
	machine.ARM64:   {elf.EM_AARCH64, append(Numbered(0, 30), "sp", "pc", "pstate")},
	machine.RISCV64: {elf.EM_RISCV, append([]string{"pc"}, Numbered(1, 31)...)},
}

// Numbered returns the register names from x<first> to x<last>.
func Numbered(first, last int) (names []string) {
	for i := first; i <= last; i++ {
		names = append(names, "x"+strconv.Itoa(i))
	}
	return names
}

// put appends values of a fixed size, in little-endian order.
func put(dst []byte, values ...any) []byte {
	for _, v := range values {
		var err error
		dst, err = binary.Append(dst, binary.LittleEndian, v)
		if err != nil {
			panic(err)
		}
	}
	return dst
}

// pad appends zeros up to a multiple of align, which is a power of two.
func pad(b []byte, align int) []byte { return append(b, make([]byte, -len(b)&(align-1))...) }

func appendNote(dst []byte, owner string, typ uint32, desc []byte) []byte {
	dst = put(dst, uint32(len(owner)+1), uint32(len(desc)), typ)
	dst = pad(append(dst, owner+"\x00"...), 4)
	return pad(append(dst, desc...), 4)
}

// Bytes returns the core file.
func (c *Core) Bytes() []byte {
	const headerSize, progSize, sectionSize, pnXNum = 64, 56, 64, 0xffff
	notes := c.notes()
	count := len(c.Segments) + 1 // of program headers
	notesAt := uint64(headerSize + progSize*count)
	progs := put(nil, elf.Prog64{Type: uint32(elf.PT_NOTE), Off: notesAt, Filesz: uint64(len(notes)), Align: 4})
	memoryAt := (notesAt + uint64(len(notes)) + pageSize - 1) &^ (pageSize - 1)
	var memory []byte
	for _, s := range c.Segments {
		at := len(memory)
		memory = pad(append(memory, s.Data...), pageSize)
		progs = put(progs, elf.Prog64{
			Type: uint32(elf.PT_LOAD), Flags: uint32(s.Flags), Off: memoryAt + uint64(at),
			Vaddr: s.Start, Filesz: uint64(len(memory) - at), Memsz: s.End - s.Start, Align: pageSize,
		})
	}
	h := elf.Header64{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_CORE), Machine: uint16(machines[c.Arch].id), Version: uint32(elf.EV_CURRENT),
		Phoff: headerSize, Ehsize: headerSize, Phentsize: progSize, Phnum: uint16(min(count, pnXNum)),
	}
	if count >= pnXNum { // the true count is then in the first section header
		h.Shoff = memoryAt + uint64(len(memory))
		h.Shentsize = sectionSize
		h.Shnum = 1
		memory = put(memory, elf.Section64{Size: 1, Info: uint32(count)})
	}
	headers := put(nil, h, progs, notes)
	return append(pad(headers, pageSize), memory...)
}

// notes has the kernel's order: those of the process follow the first thread's status.
func (c *Core) notes() (out []byte) {
	const ntPRStatus, ntPRPSInfo, ntAuxv, ntFile = 1, 3, 6, 0x46494c45
	for i, t := range c.Threads {
		out = appendNote(out, "CORE", ntPRStatus, c.prstatus(t))
		if i == 0 {
			out = appendNote(out, "CORE", ntPRPSInfo, c.prpsinfo())
			out = appendNote(out, "CORE", ntAuxv, put(nil, c.Aux, [2]uint64{}))
			if files := c.files(); files != nil {
				out = appendNote(out, "CORE", ntFile, files)
			}
		}
		for _, n := range t.Notes {
			out = appendNote(out, "LINUX", n.Type, n.Data)
		}
	}
	return out
}

func (c *Core) prstatus(t Thread) []byte {
	b := put(nil,
		[3]int32{int32(c.Signal)}, [2]int16{int16(c.Signal)}, // pr_info, pr_cursig
		[2]uint64{}, [4]int32{int32(t.TID)}, [8]uint64{}) // signal sets, IDs, times
	for _, name := range machines[c.Arch].regs {
		b = binary.LittleEndian.AppendUint64(b, t.Regs[name])
	}
	return put(b, uint64(0)) // pr_fpvalid
}

func (c *Core) prpsinfo() []byte {
	var name [16]byte
	copy(name[:15], c.Name)
	return put(nil, [24]byte{}, [4]int32{int32(c.PID)}, name, [80]byte{})
}

// files returns the contents of NT_FILE, or nil if no segment has a path.
func (c *Core) files() []byte {
	var table, paths []byte
	for _, s := range c.Segments {
		if s.Path != "" {
			table = put(table, s.Start, s.End, s.Offset/pageSize)
			paths = append(paths, s.Path+"\x00"...)
		}
	}
	if table == nil {
		return nil
	}
	const entrySize = 3 * 8
	return put(nil, uint64(len(table)/entrySize), uint64(pageSize), table, paths)
}
