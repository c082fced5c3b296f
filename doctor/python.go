package doctor

import (
	"slices"
	"strings"

	"example.com/unspool/internal/stacks"
)

// notePython counts the frames of CPython's evaluation loop, in a stack that does not say
// which functions they run.
func (d *diagnosis) notePython(st *stacks.MachineStack) {
	hasPrefix := func(site *stacks.Site, prefix string) bool {
		return strings.HasPrefix(site.Locations[0].Function, prefix)
	}
	isPerfTrampoline := func(site *stacks.Site) bool { return hasPrefix(site, "py::") }
	if len(d.sample.Interpreted) > 0 || slices.ContainsFunc(st.Sites, isPerfTrampoline) {
		d.namesPython = true
		return
	}
	for _, site := range st.Sites {
		if hasPrefix(site, "_PyEval_EvalFrameDefault") {
			d.tallyOf(PythonFrames, nil).frames++
		}
	}
}

func (p practice) explainPython() (detail, remedy string) {
	detail = "Python's functions show only as the interpreter's _PyEval_EvalFrameDefault."
	if p.sampled {
		return detail, "A recording of perf's has no heap. Profile with 'unspool record --python', or run python -X perf (3.12 and later)."
	}
	return detail, "Give --python to 'unspool stack' or 'unspool snapshot', with a core or --pid."
}
