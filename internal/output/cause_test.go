package output

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/cause"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/machine"
)

// textAndJSON writes each stack in both formats.
func textAndJSON(t *testing.T, all ...*stacks.Stack) (text, objects string) {
	var a, b strings.Builder
	for _, w := range []Writer{NewText(&a, false), NewJSON(&b)} {
		for _, st := range all {
			if err := w.Write(st); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	return a.String(), b.String()
}

func TestCrashReportEscapesTheTargetsText(t *testing.T) {
	const evil = "a\x1b[2J\n\"b"
	st := &stacks.Stack{
		PID: 7, TID: 7, Signal: 6,
		Fault:   &cause.Fault{Signal: 11, Code: evil, Region: evil, HasAddress: true, PC: 1},
		Message: evil,
		Command: []string{"./app", "", evil},
		Frames:  []stacks.Frame{{PC: 1, Place: &stacks.Place{Function: "f", File: "f.c", Line: 10}}},
		Details: []stacks.Detail{{Regs: machine.NewRegs(machine.ARM64, 1, 2), FirstLine: 9, Source: []string{"\tx;", evil}}},
		Modules: []stacks.LoadedModule{{Path: evil, Address: 0x1000, Missing: true}},
	}
	text, object := textAndJSON(t, st)
	const shown = `a\x1b[2J\x0a"b`
	want := strings.Join([]string{
		"Modules of process 7",
		"0x0000000000001000 -" + strings.Repeat(" ", 40) + shown + " [missing]",
		"",
		"Thread 7, signal SIGABRT",
		"Command: ./app '' '" + shown + "'",
		"Fault: SIGSEGV (" + shown + ") at 0x0",
		"Message: " + shown,
		"#0  0x0000000000000001 in f at f.c:10",
		"       9      x;",
		"    > 10  " + shown,
		"     pc 0x0000000000000001   sp 0x0000000000000002",
		"",
	}, "\n")
	if !strings.HasPrefix(text, want) {
		t.Error(cmp.Diff(want, text))
	}
	var got struct {
		Fault   struct{ Code, Address, Region string }
		Message string
		Command []string
		Modules []struct{ Path string }
		Frames  []struct {
			Source    []string
			Registers map[string]string
		}
	}
	if err := json.Unmarshal([]byte(object), &got); err != nil || strings.Contains(object, "\x1b") {
		t.Fatalf("%v: %q", err, object)
	}
	for _, text := range []string{got.Fault.Code, got.Fault.Region, got.Message, got.Command[2], got.Modules[0].Path, got.Frames[0].Source[1]} {
		if text != evil || got.Fault.Address != "0x0" || got.Frames[0].Registers["sp"] != "0x2" {
			t.Fatalf("got %s", object)
		}
	}
	if text, objects := textAndJSON(t, st, st); strings.Count(text, "Modules") != 1 || strings.Count(objects, `"modules"`) != 1 {
		t.Errorf("the modules are repeated:\n%s%s", text, objects)
	}
}

func TestGroupNamesItsThreadsAndTheirWaits(t *testing.T) {
	behind := &cause.Wait{Mutex: 0x40, Owner: 9, OwnerGone: true}
	text, object := textAndJSON(t, &stacks.Stack{TID: 3, Group: &stacks.Group{Count: 5, Members: []stacks.Member{
		{TID: 3, Name: "w\n", WaitsFor: behind},
		{TID: 1, Name: "w\n"},
		{TID: 2, Name: "w\n"},
		{TID: 5, Name: "w\n", WaitsFor: behind},
		{TID: 8, Name: "io", WaitsFor: &cause.Wait{Mutex: 0x80, Owner: 8, Deadlock: true}},
	}}})
	want := `5 threads: 1-3, 5 "w\x0a"; 8 "io"
Blocked: threads 3, 5 wait for mutex 0x40, held by thread 9, which is not in the process
Deadlock: thread 8 waits for mutex 0x80, which it holds itself
`
	if !strings.HasPrefix(text, want) {
		t.Error(cmp.Diff(want, text))
	}
	want = `"count":5,"tids":[3,1,2,5,8],"waits":[{"tid":3,"mutex":"0x40","owner":9,"owner_gone":true},`
	if !json.Valid([]byte(object)) || !strings.Contains(object, want) {
		t.Errorf("got %s", object)
	}
}
