package doctor_test

import (
	"fmt"
	"log"

	"example.com/unspool/capture"
	"example.com/unspool/doctor"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A release check: what would a profile of this build lack?
func ExampleExamine() {
	store := module.NewStore(nil)
	defer store.Close() //nolint:errcheck // nothing was written

	m := doctor.Examine(store.Module(module.Ref{Path: "../internal/testbins/data/arm64/calls-nodebug"}))
	if m.Err != nil {
		log.Fatal(m.Err)
	}
	fmt.Println("symbols:", m.Symbols)
	for _, f := range m.Findings {
		fmt.Println(f.Problem)
	}
	// Output:
	// symbols: all
	// no-lines
	// no-frame-pointers
}

// What would stop a profiler that follows only frame pointers?
func ExampleDiagnose() {
	store := module.NewStore(nil)
	defer store.Close() //nolint:errcheck // nothing was written
	r, err := capture.Open("../internal/testbins/data/x86-64/calls-gcc.jsonl", store, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close() //nolint:errcheck // nothing was written

	report, err := doctor.Diagnose(r.Samples(), &doctor.Options{
		Unwind: unwind.Options{Methods: []unwind.Method{unwind.FramePointer}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Weakest {
		fmt.Printf("%s broke %d of %d stacks: %s\n", f.Module, f.Stacks, report.Stacks, f.Problem)
	}
	// Output:
	// calls-gcc broke 1 of 1 stacks: no-frame-pointers
}
