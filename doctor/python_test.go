package doctor_test

import (
	"testing"

	"example.com/unspool/doctor"
)

func TestPythonFramesAreNotShown(t *testing.T) {
	const loop = "_PyEval_EvalFrameDefault"
	checkRemedy(t, inRuntime(t, "python3.12", loop), doctor.PythonFrames, "--python", "record")
	if got := inRuntime(t, "python3.12", loop, "py::f:a.py", loop); len(got) > 0 {
		t.Errorf("-X perf is in use, yet got %+v", got)
	}
}
