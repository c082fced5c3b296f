package corefile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/machine"
)

// wholeCore is a Source that has all arrived.
type wholeCore struct{ *bytes.Reader }

func (c wholeCore) Grow(int64) (int64, error) { return c.Size(), nil }

func mustRead(t *testing.T, data []byte) *File {
	t.Helper()
	f, err := Read(wholeCore{bytes.NewReader(data)})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func wantProblem(t *testing.T, f *File, want string) {
	t.Helper()
	if got := fmt.Sprint(f.Problems); !strings.Contains(got, want) {
		t.Errorf("the problems are %s, want %q", got, want)
	}
}

// le64 returns the values as little-endian words.
func le64(values ...uint64) (data []byte) {
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, v)
	}
	return data
}

func TestSegmentThatWrapsAroundIsSkipped(t *testing.T) {
	core := coretest.Core{
		Arch:     machine.AMD64,
		Threads:  []coretest.Thread{{TID: 1}},
		Segments: []coretest.Segment{{Start: 0x1000, End: 0x2000}, {Start: 1<<64 - 0x1000, End: 0x1000}},
	}
	f := mustRead(t, core.Bytes())
	wantProblem(t, f, "skipped 1 damaged program headers")
	if len(f.Segments) != 1 {
		t.Errorf("got segments %+v", f.Segments)
	}
}

func TestStatusOfAnotherSizeIsNoThread(t *testing.T) {
	const ntPRStatus = 1
	foreign := coretest.Note{Type: ntPRStatus, Data: make([]byte, 400)}
	core := coretest.Core{Arch: machine.AMD64, Threads: []coretest.Thread{{TID: 1, Notes: []coretest.Note{foreign}}}}
	f := mustRead(t, core.Bytes())
	wantProblem(t, f, "has 400 bytes")
	if len(f.Threads) != 1 {
		t.Errorf("got %d threads", len(f.Threads))
	}
}

func TestNoteThatOverrunsItsSegmentIsIgnored(t *testing.T) {
	const notesSizeAt = 64 + 32 // p_filesz of the first program header
	core := coretest.Core{Arch: machine.AMD64, Threads: []coretest.Thread{{TID: 1}, {TID: 2}}}
	data := core.Bytes()
	copy(data[notesSizeAt:], le64(binary.LittleEndian.Uint64(data[notesSizeAt:])-8))
	f := mustRead(t, data)
	wantProblem(t, f, "runs past the end of its segment")
	if len(f.Threads) != 1 {
		t.Errorf("got %d threads", len(f.Threads))
	}
}

func TestStreamingVectorLengthCountsOnlyInStreamingMode(t *testing.T) {
	header := func(vectorBytes, flags uint64) []byte { return le64(0, vectorBytes|flags<<32) } // struct user_sve_header
	vg, _ := machine.ARM64.Reg("vg")
	for streaming, want := range []uint64{32 / 8, 64 / 8} {
		thread := Thread{Regs: machine.NewRegs(machine.ARM64, 1, 2)}
		thread.AddRegisterSet(NTARMSVE, header(32, 0))
		thread.AddRegisterSet(NTARMSSVE, header(64, uint64(streaming)))
		if got, _ := thread.Regs.Get(vg); got != want {
			t.Errorf("with flags %d, VG is %d, want %d", streaming, got, want)
		}
	}
}

func TestCircularLinkMapEnds(t *testing.T) {
	const dynamic, rDebug, linkMap, name = 0x1000, 0x1010, 0x1020, 0x1040
	memory := slices.Concat(
		le64(uint64(elf.DT_DEBUG), rDebug),
		le64(1, linkMap),                    // r_version, r_map
		le64(0x7000, name, 0x7100, linkMap), // l_addr, l_name, l_ld, l_next
		[]byte("/lib/a.so"))
	core := coretest.Core{
		Arch:     machine.AMD64,
		Threads:  []coretest.Thread{{TID: 1}},
		Segments: []coretest.Segment{{Start: dynamic, End: dynamic + 0x1000, Data: memory}},
	}
	libs, err := mustRead(t, core.Bytes()).LinkMap(dynamic)
	if want := []Library{{Path: "/lib/a.so", Bias: 0x7000, Dynamic: 0x7100}}; err != nil || !slices.Equal(libs, want) {
		t.Errorf("got %d libraries, %v; want %+v", len(libs), err, want)
	}
}

func TestRISCVVectorLength(t *testing.T) {
	vlenb, _ := machine.RISCV64.Reg("vlenb")
	thread := Thread{Regs: machine.NewRegs(machine.RISCV64, 1, 2)}
	thread.AddRegisterSet(0x901, le64(1, 2, 3, 4)) // cut short
	thread.AddRegisterSet(0x901, le64(1, 2, 3, 4, 32))
	if got, _ := thread.Regs.Get(vlenb); got != 32 || machine.RISCV64.RegName(7202) != "vlenb" {
		t.Errorf("register %d is %d, want vlenb to be 32", vlenb, got)
	}
}
