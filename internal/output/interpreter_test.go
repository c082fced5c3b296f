package output

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/stacks"
)

func TestSourceStaysWithItsFrameWhenTheInterpreterIsFolded(t *testing.T) {
	st := &stacks.Stack{TID: 7}
	for i, name := range []string{"_PyObject_Call", "inner", "_PyEval_EvalFrameDefault", "main"} {
		f := stacks.Frame{PC: 1, SP: uint64(i + 1), Place: &stacks.Place{Function: name, File: "f", Line: 1}}
		if name == "inner" {
			f.Kind, f.Language = stacks.Interpreted, "python"
		}
		st.Frames = append(st.Frames, f)
		st.Details = append(st.Details, stacks.Detail{FirstLine: 1, Source: []string{"the line of " + name}})
	}
	var text strings.Builder
	w := FoldingInterpreter(NewText(&text, false))
	if err := w.Write(st); err != nil {
		t.Fatal(err)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	want := `Thread 7
#0  0x0000000000000001 in inner at f:1 [python]
    > 1  the line of inner
#1  0x0000000000000001 in main at f:1
    > 1  the line of main
`
	if !strings.HasPrefix(text.String(), want) {
		t.Error(cmp.Diff(want, text.String()))
	}
}
