package truth

import (
	"path/filepath"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth/record"
	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A caller's table may rest on any preserved register. At each instruction of a
// function, analysis must give the caller those that the function was entered with.
func TestPreservedRegisters(t *testing.T) {
	dir := filepath.Join(testenv.Root(t), "internal", "testbins", "steps", "data")
	for _, target := range testenv.Targets {
		r, err := Load(filepath.Join(dir, target.Arch.String()+"-gcc"+Suffix))
		if err != nil {
			t.Fatal(err)
		}
		store := module.NewStore(nil)
		space, code, err := addressSpace(r, store, dir, Bare)
		if err != nil {
			t.Fatal(err)
		}
		var (
			unwinder unwind.Unwinder
			cursor   unwind.Cursor
			checked  int
		)
		for i, s := range r.Samples {
			if i == 0 || !isCalledBy(s, r.Samples[i-1]) {
				continue
			}
			entry, _ := registers(r.Arch, r.Samples[i-1]) // at the call
			for _, later := range r.Samples[i:] {
				if len(later.Truth) < len(s.Truth) || later.Truth[len(later.Truth)-len(s.Truth)+1] != s.Truth[1] {
					break // it has returned
				} else if len(later.Truth) > len(s.Truth) {
					continue
				}
				thread := unwind.Thread{Space: space, Stack: bytesOf(later.Memory[0]), Memory: code}
				thread.Regs, _ = registers(r.Arch, later)
				cursor.Reset(&unwinder, &thread)
				for range 2 {
					if !cursor.Next() {
						t.Fatalf("%v, sample %d: no caller", target.Arch, later.TID)
					}
				}
				wantPreserved(t, later.TID, cursor.Regs(), entry)
				checked++
			}
		}
		if checked < 200 {
			t.Errorf("%v: only %d samples were checked", target.Arch, checked)
		}
		_ = store.Close()
	}
}

func isCalledBy(s, before record.Sample) bool {
	const maxCallSize = 7
	return len(s.Truth) == len(before.Truth)+1 && s.Truth[1]-before.Truth[0] <= maxCallSize
}

func wantPreserved(t *testing.T, tid int, got, want machine.Regs) {
	for reg, v := range want.All() {
		if rule.ABIOf(want.Arch()).CalleeSaved.Has(reg) {
			if have, known := got.Get(reg); !known || have != v {
				t.Errorf("%v, sample %d: the caller's %s is %#x (known: %t), want %#x", want.Arch(), tid, want.Arch().RegName(reg), have, known, v)
			}
		}
	}
}
