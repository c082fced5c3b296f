package insn

import (
	"debug/elf"
	"encoding/binary"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/arch/arm64/arm64asm"
	"golang.org/x/arch/riscv64/riscv64asm"
	"golang.org/x/arch/x86/x86asm"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/unwinding/rule"
)

func (e *Effect) writes() rule.RegSet {
	set := e.Clobbers
	for _, op := range e.Ops() {
		set |= 1 << op.Dst
	}
	return set
}

// A write that is missed would let the analysis believe in a value that is gone.
// So for random instructions, what is read directly must write at least what
// golang.org/x/arch names as the destination.
func TestWritesAgreeWithLibrary(t *testing.T) {
	arm64Reads := regexp.MustCompile(`^(ST|CMP|CMN|CCM|TST|MSR|SYS)`)
	destinations := map[*ISA]func(code []byte) (size int, dst rule.RegSet, name string){
		&x86: func(code []byte) (int, rule.RegSet, string) {
			inst, err := x86asm.Decode(code, 64)
			avx := inst.Prefix[0].IsVEX() || inst.Prefix[0].IsEVEX()
			if err != nil || inst.Op == 0 || avx {
				return 0, 0, ""
			}
			if inst.Op == x86asm.PUSH || inst.Op == x86asm.NOP {
				return inst.Len, 0, inst.String()
			}
			return inst.Len, writtenX86(code), inst.String()
		},
		&arm64: func(code []byte) (int, rule.RegSet, string) {
			inst, err := arm64asm.Decode(code)
			if err != nil || arm64Reads.MatchString(inst.Op.String()) {
				return 0, 0, ""
			}
			return 4, writtenARM64(code), inst.String()
		},
		&riscv64: func(code []byte) (int, rule.RegSet, string) {
			inst, err := riscv64asm.Decode(code)
			rd, ok := inst.Args[0].(riscv64asm.Reg)
			if err != nil || !ok || rd > riscv64asm.X31 {
				return 0, 0, ""
			}
			// The first operand of these is not their destination.
			name := inst.Op.String()
			isVector := name[0] == 'V'
			isStore := name[0] == 'S' && len(name) == 2
			if isVector || isStore {
				return 0, 0, ""
			}
			return inst.Len, 1 << rd &^ 1, inst.String()
		},
	}
	for isa, destination := range destinations {
		random, code, checked := rand.New(rand.NewPCG(3, 4)), make([]byte, 48), 0
		var e Effect
		for range 40_000 {
			binary.LittleEndian.PutUint64(code, random.Uint64())
			if isa == &x86 && code[7]&1 == 0 {
				code[1] = 0x0f // the second opcode map, after any prefix
			}
			isa.Decode(&e, code, 0)
			size, dst, name := destination(code)
			if size == 0 || e.Flow != Next {
				continue
			}
			checked++
			if int(e.Size) != size || dst&^e.writes() != 0 {
				t.Errorf("%v: %x %s: size %d, writes %#x; want %d and %#x", isa.Arch, code[:size], name, e.Size, e.writes(), size, dst)
			}
		}
		if checked < 5_000 {
			t.Errorf("%v: only %d instructions were checked", isa.Arch, checked)
		}
	}
}

// objdump and Skim must see the same instructions, and the same direct transfers.
func TestSweepAgreesWithObjdump(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			path := testenv.File(t, filepath.Join(target.LibDir, "libc.so.6"), "libc6")
			file, err := elf.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = file.Close() }()
			text := file.Section(".text")
			code, err := text.Data()
			if err != nil {
				t.Fatal(err)
			}
			// x86-64's vector string functions come last.
			from := "--start-address=" + strconv.FormatUint(lastFunctions(file, text), 10)
			listing := testenv.Run(t, "", target.Tool(t, "objdump"), "-dz", "-j.text", "--no-show-raw-insn", from, path)
			var e Effect
			var next, checked uint64
			for line := range strings.Lines(listing) {
				pc, want, ok := parseListing(line)
				if !ok {
					continue
				}
				if next != 0 && pc != next && !e.Padding {
					t.Fatalf("the instruction before %q has size %d", line, e.Size)
				}
				Of(target.Arch).Skim(&e, code[pc-text.Addr:], pc)
				if e.Via == Zero && e.Target != want {
					t.Fatalf("%q: got target %#x", line, e.Target)
				}
				next, checked = pc+uint64(e.Size), checked+1
			}
			if checked < 50_000 {
				t.Errorf("only %d instructions were checked", checked)
			}
		})
	}
}

// lastFunctions returns the start of a function about 300 KiB from the end of text.
func lastFunctions(file *elf.File, text *elf.Section) (start uint64) {
	symbols, _ := file.DynamicSymbols()
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Value < text.Addr+text.Size-300<<10 {
			start = max(start, s.Value)
		}
	}
	return start
}

// parseListing reads a line such as "  1f0:\tjne 2a4 <f+0x10>". The target is 0
// unless the instruction is a direct transfer.
func parseListing(line string) (pc, target uint64, ok bool) {
	address, text, _ := strings.Cut(strings.TrimSpace(line), ":\t")
	pc, err := strconv.ParseUint(address, 16, 64)
	text, _, named := strings.Cut(text, " <")
	if named && !strings.Contains(text, "# ") && !strings.HasPrefix(text, "adr") && !strings.HasPrefix(text, "ldr") {
		target, _ = strconv.ParseUint(text[strings.LastIndexAny(text, " \t,")+1:], 16, 64)
	}
	return pc, target, err == nil
}
