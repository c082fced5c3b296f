package jit

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

const (
	listAddr = 0x1000
	textAddr = 0x7f00_0000_1000
)

func words(values ...uint64) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// listOf returns memory that starts with a descriptor, whose list has the symfiles.
func listOf(symfiles ...[]byte) []byte {
	data := words(descriptorVersion, 0, listAddr+descriptorSize)
	for i, file := range symfiles {
		at := listAddr + uint64(len(data)) + entrySize
		next := at + uint64(len(file))
		if i == len(symfiles)-1 {
			next = 0
		}
		data = append(data, words(next, 0, at, uint64(len(file)))...)
		data = append(data, file...)
	}
	return data
}

func readList(data []byte) ([]symfile, error) {
	l := listReader{mem: &machine.Bytes{Addr: listAddr, Data: data}, seen: map[uint64]bool{}}
	err := l.read(listAddr)
	return l.symfiles, err
}

func TestListForGDB(t *testing.T) {
	const secondEntry = descriptorSize + entrySize + 8
	for name, test := range map[string]struct {
		at    int
		value uint64
		files int
		err   string
	}{
		"whole":             {8, 0, 2, ""},
		"another version":   {0, 2, 0, ""},
		"a cycle":           {secondEntry, listAddr + descriptorSize, 2, ""},
		"a wild link":       {secondEntry, 0xbad, 2, "reading 0xbad"},
		"not ELF":           {secondEntry + entrySize, 1, 1, ""},
		"cut short":         {secondEntry + 24, 100 << 20, 1, "reading the object"},
		"too large to copy": {secondEntry + 24, 1 << 63, 1, "limit of 512 MiB"},
	} {
		data := listOf([]byte("\x7fELF1234"), []byte("\x7fELF5678"))
		copy(data[test.at:], words(test.value))
		files, err := readList(data)
		if len(files) != test.files || (err == nil) != (test.err == "") || (err != nil && !strings.Contains(err.Error(), test.err)) {
			t.Errorf("%s: got %d objects, %v", name, len(files), err)
		}
	}
	if _, err := readList(listOf(make([][]byte, maxEntries+1)...)); err == nil || !strings.Contains(err.Error(), "limit of 262144 entries") {
		t.Errorf("with too many entries: %v", err)
	}
}

// loadedObject assembles source, and notes addresses in the object as a JIT would.
func loadedObject(t testing.TB, target testenv.Target, source string) []byte {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "f.s"), []byte(source), 0o666); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, target.Tool(t, "as"), "-g", "f.s", "-o", "f.o")
	data, _ := os.ReadFile(filepath.Join(dir, "f.o"))
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	const eShoff, headerSize, shAddr = 40, 64, 16
	headers := data[binary.LittleEndian.Uint64(data[eShoff:]):]
	for i, s := range f.Sections {
		addr := map[string]uint64{".text": textAddr, ".eh_frame": textAddr + 0x5000}[s.Name]
		copy(headers[i*headerSize+shAddr:], words(addr))
	}
	return data
}

// In each, the function starts 8 bytes into the code. From its byte 4 on, the CFA
// is 32 bytes above SP, and the return address just below it.
const (
	withDirectives = `.skip 8
.type f, %function
f: .cfi_startproc
.skip 4
.cfi_def_cfa_offset 32
.cfi_offset RA, -8
nop
.skip 4
.cfi_endproc
.size f, .-f
`
	relativeToText = `.skip 8
.type f, %function
f: .skip 4
nop
.skip 4
.size f, .-f
.section .eh_frame, "a"
.byte 20,0,0,0, 0,0,0,0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x23, 0x0c,7,8, 0x90,1, 0,0
.byte 16,0,0,0, 28,0,0,0, 8,0,0,0, 9,0,0,0, 0, 0x44, 0x0e,32
`
)

func TestObjectForGDB(t *testing.T) {
	check := func(t *testing.T, target testenv.Target, source string) {
		store := module.NewStore(nil)
		defer func() { _ = store.Close() }()
		o, err := newObject(store, symfile{data: loadedObject(t, target, source)}, NewPerfMap())
		if err != nil {
			t.Fatal(err)
		}
		if got := o.appendMappings(nil); len(got) != 1 || got[0].Start != textAddr {
			t.Errorf("got mappings %+v", got)
		}
		const pc = textAddr + 12
		line := 1 + slices.Index(strings.Split(source, "\n"), "nop")
		if got, err := o.Resolve(nil, pc); err != nil || len(got) != 1 || got[0].Function != "f" || got[0].Line != line {
			t.Errorf("got %+v, %v; want f, at line %d", got, err, line)
		}
		regs := machine.NewRegs(target.Arch, pc, 0x7000)
		outcome, err := o.Step(&regs, &machine.Bytes{Addr: 0x7000, Data: words(1, 2, 3, 0x4444)}, pc)
		if outcome != machine.Called || err != nil || regs.PC() != 0x4444 || regs.SP() != 0x7020 {
			t.Errorf("got outcome %d, pc %#x, sp %#x, %v", outcome, regs.PC(), regs.SP(), err)
		}
	}
	returnColumn := map[machine.Arch]string{machine.AMD64: "16", machine.ARM64: "30", machine.RISCV64: "1"}
	for _, target := range testenv.Targets {
		source := strings.Replace(withDirectives, "RA", returnColumn[target.Arch], 1)
		t.Run(target.Triple, func(t *testing.T) { check(t, target, source) })
		t.Run(target.Triple+" .debug_frame", func(t *testing.T) { check(t, target, ".cfi_sections .debug_frame\n"+source) })
	}
	t.Run("relative to the code", func(t *testing.T) { check(t, testenv.Targets[0], relativeToText) })
}

func FuzzListForGDB(f *testing.F) {
	f.Add(listOf([]byte("\x7fELF1234"), []byte("other")))
	f.Add(listOf(loadedObject(f, testenv.Targets[0], strings.Replace(withDirectives, "RA", "16", 1))))
	f.Fuzz(func(t *testing.T, data []byte) {
		store := module.NewStore(&module.Options{DebugDirs: []string{}})
		defer func() { _ = store.Close() }()
		files, _ := readList(data)
		for _, file := range files {
			o, err := newObject(store, file, NewPerfMap())
			if err != nil {
				continue
			}
			mappings := o.appendMappings(nil)
			for _, m := range mappings[:min(len(mappings), 4)] {
				pc := m.End - 1
				_, _ = o.Resolve(nil, pc)
				before := machine.NewRegs(o.file.Arch, pc, listAddr)
				regs := before
				outcome, err := o.Step(&regs, &machine.Bytes{Addr: listAddr, Data: data}, pc)
				if err != nil || (outcome == machine.Declined && regs != before) {
					t.Errorf("a step gave outcome %d, %v, and changed the registers", outcome, err)
				}
			}
		}
	})
}
