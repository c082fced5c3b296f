package symtab

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// Where a sectionless image has its code, and the slot of its one import.
const stubStart, stubSlot = 0x400, 0x2008

// Where it has its tables.
const dynamicAt, hashAt, symbolsAt, namesAt, relocationsAt = 0x100, 0x200, 0x240, 0x280, 0x2c0

func instructions(words ...uint32) []byte {
	code, _ := binary.Append(nil, le, words)
	return code
}

// stubExamples lie at stubStart and jump through stubSlot.
var stubExamples = map[string]struct {
	machine elf.Machine
	code    []byte
}{
	"x86-64 bnd":       {elf.EM_X86_64, []byte("\xf3\x0f\x1e\xfa\xf2\xff\x25\xfd\x1b\x00\x00\x0f\x1f\x44\x00\x00")},
	"x86-64 lazy half": {elf.EM_X86_64, []byte("\xf3\x0f\x1e\xfa\x68\x00\x00\x00\x00\xf2\xe9\xe1\xff\xff\xff\x90")},
	"x86-64 mold 2":    {elf.EM_X86_64, []byte("\x41\xbb\x00\x00\x00\x00\xff\x25\xfc\x1b\x00\x00\xcc\xcc\xcc\xcc")},
	"arm64":            {elf.EM_AARCH64, instructions(0xd503245f, 0xd0000010, 0xf9400611, 0x91002210, 0xd61f0220, 0xd503201f)},
	"riscv64 lpad":     {elf.EM_RISCV, instructions(0x00000017, 0x00002e17, 0xc04e3e03, 0x000e0367)},
}

// sectionlessImage writes a library that imports "puts" and holds code.
func sectionlessImage(m elf.Machine, code []byte) []byte {
	data := append(make([]byte, stubStart), code...)
	header := elf.Header64{Type: uint16(elf.ET_DYN), Machine: uint16(m), Phoff: 64, Phentsize: 56, Phnum: 2}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	_, _ = binary.Encode(data, le, header)
	_, _ = binary.Encode(data[64:], le, []elf.Prog64{
		{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: uint64(len(data)), Memsz: uint64(len(data))},
		{Type: uint32(elf.PT_DYNAMIC), Off: dynamicAt, Vaddr: dynamicAt, Filesz: hashAt - dynamicAt},
	})
	_, _ = binary.Encode(data[dynamicAt:], le, []elf.Dyn64{
		{Tag: int64(elf.DT_GNU_HASH), Val: hashAt}, {Tag: int64(elf.DT_SYMTAB), Val: symbolsAt},
		{Tag: int64(elf.DT_STRTAB), Val: namesAt}, {Tag: int64(elf.DT_STRSZ), Val: 6},
		{Tag: int64(elf.DT_JMPREL), Val: relocationsAt}, {Tag: int64(elf.DT_PLTRELSZ), Val: relaSize},
	})
	copy(data[hashAt:], instructions(1, 1, 1)) // one empty bucket, as GNU ld writes it
	_, _ = binary.Encode(data[symbolsAt:], le, []elf.Sym64{{}, {Name: 1}})
	copy(data[namesAt:], "\x00puts\x00")
	_, _ = binary.Encode(data[relocationsAt:], le, elf.Rela64{Off: stubSlot, Info: elf.R_INFO(1, 7)})
	return data
}

func TestStubForms(t *testing.T) {
	for name, c := range stubExamples {
		withImage(t, sectionlessImage(c.machine, c.code), func(table *Table) {
			want := Symbol{"puts@plt", stubStart, stubStart + uint64(len(c.code)), true, true}
			if got := slices.Collect(table.All()); !slices.Equal(got, []Symbol{want}) {
				t.Errorf("%s: symbols = %+v, want %+v", name, got, want)
			}
		})
	}
}

var (
	objdumpLabel = regexp.MustCompile(`(?m)^([0-9a-f]+) <([^*>]+?)(?:@plt|\$plt|\$pltgot)>:$`)
	objdumpCall  = regexp.MustCompile(`(?m)\s(?:call|bl|jal|jalr.*#)\s+([0-9a-f]+) <`)
)

func TestStubsOfEachLinker(t *testing.T) {
	variants := map[machine.Arch][]string{
		machine.AMD64:   {"bfd -Wl,-z,ibtplt", "bfd -Wl,-z,now", "gold", "lld -Wl,-z,force-ibt", "lld -Wl,-z,retpolineplt", "lld -Wl,-z,retpolineplt,-z,now", "bfd -static-pie", "lld -static", "mold -static"},
		machine.ARM64:   {"bfd -no-pie -Wl,-z,force-bti,-z,pac-plt", "bfd -no-pie -Wl,-z,force-bti", "lld -Wl,-z,force-bti,-z,pac-plt"},
		machine.RISCV64: {},
	}
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			dir, gcc := t.TempDir(), target.Tool(t, "gcc")
			testenv.Run(t, dir, gcc, "-O1", "-fPIE", "-c", testdata(t, "calls.c"))
			for _, variant := range append(variants[target.Arch], "bfd", "lld", "mold", "bfd -static") {
				t.Run(variant, func(t *testing.T) {
					flags := strings.Fields(variant)
					linker := map[string]string{"bfd": target.Triple + "-ld.bfd", "gold": "ld.gold", "lld": "ld.lld-19", "mold": "mold"}[flags[0]]
					bin := t.TempDir()
					if err := os.Symlink(testenv.Tool(t, linker), filepath.Join(bin, "ld.lld")); err != nil {
						t.Fatal(err)
					}
					// Under that name gcc runs any linker, and lld knows what to be.
					testenv.Run(t, dir, append([]string{gcc, "-B", bin, "-fuse-ld=lld", "-o", "prog", "calls.o"}, flags[1:]...)...)
					checkStubs(t, target, filepath.Join(dir, "prog"), strings.Contains(variant, "-static"))
				})
			}
		})
	}
}

// checkStubs holds our names against objdump's. It has none for some linkers'
// stubs, so the calls that main makes are checked against calls.c as well.
func checkStubs(t *testing.T, target testenv.Target, path string, static bool) {
	objdump := target.Tool(t, "objdump")
	want := []string{"getppid@plt", "getuid@plt", "getgid@plt", "chosen@plt", "strlen@plt"}
	if static {
		want = []string{"getppid", "getuid", "getgid", "chosen@plt", "strlen@plt"}
		if target.Arch == machine.RISCV64 {
			want[4] = "strlen" // not an IFUNC there
		}
	}
	calls := objdumpCall.FindAllStringSubmatch(testenv.Run(t, "", objdump, "--disassemble=main", path), -1)
	if len(calls) != len(want) {
		t.Fatalf("main makes %d calls, want %d", len(calls), len(want))
	}
	withFile(t, path, func(table *Table) {
		for i, call := range calls {
			addr := hex(t, call[1])
			wantName(t, table, addr, want[i])
			if got, _ := table.Find(want[i]); got.Start != addr || got.Stub != strings.HasSuffix(want[i], "@plt") {
				t.Errorf("Find(%s) = %+v, want it at %#x", want[i], got, addr)
			}
		}
		if !static {
			checkObjdumpLabels(t, table, objdump, path)
			wantName(t, table, table.plts[0].start, "") // the header
		}
	})
	if !static {
		withImage(t, withoutSectionHeaders(t, path), func(table *Table) { wantName(t, table, hex(t, calls[0][1]), want[0]) })
	}
}

func checkObjdumpLabels(t *testing.T, table *Table, objdump, path string) int {
	listing := testenv.Run(t, "", objdump, "-d", "-j", ".plt", "-j", ".plt.sec", "-j", ".plt.got", path)
	labels := objdumpLabel.FindAllStringSubmatch(listing, -1)
	for _, label := range labels {
		addr := hex(t, label[1])
		// On arm64, objdump takes the trampoline for TLS descriptors for more stubs.
		if tls, ok := table.module.Main.Dynamic(elf.DT_TLSDESC_PLT); ok && addr >= tls {
			wantName(t, table, addr, "")
			continue
		}
		wantName(t, table, addr, label[2]+"@plt")
		wantName(t, table, addr+7, label[2]+"@plt")
	}
	return len(labels)
}

func TestStubsOfLibstdcxx(t *testing.T) {
	for _, target := range testenv.Targets {
		path := testenv.File(t, target.LibDir+"/libstdc++.so.6", "libstdc++6 for "+target.Triple)
		withFile(t, path, func(table *Table) {
			if n := checkObjdumpLabels(t, table, target.Tool(t, "objdump"), path); n < 500 {
				t.Errorf("%s: objdump names only %d stubs", path, n)
			}
		})
	}
}
