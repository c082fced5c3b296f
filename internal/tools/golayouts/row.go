package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A field is one of the table's, with the runtime's name for it.
type field struct{ ours, theirs string }

var gFields = []field{
	{"stackLo", "g.stack.lo"}, {"stackHi", "g.stack.hi"}, {"panic", "g._panic"}, {"m", "g.m"},
	{"schedSP", "g.sched.sp"}, {"schedPC", "g.sched.pc"}, {"schedG", "g.sched.g"},
	{"schedLR", "g.sched.lr"}, {"schedBP", "g.sched.bp"},
	{"syscallSP", "g.syscallsp"}, {"syscallPC", "g.syscallpc"},
	{"status", "g.atomicstatus"}, {"goid", "g.goid"}, {"waitReason", "g.waitreason"}, {"lockedM", "g.lockedm"},
	{"sig", "g.sig"}, {"sigCode", "g.sigcode0"}, {"sigAddr", "g.sigcode1"}, {"sigPC", "g.sigpc"},
	{"parentGoid", "g.parentGoid"}, {"gopc", "g.gopc"}, {"startPC", "g.startpc"},
}

var panicFields = []field{
	{"arg", "_panic.arg"}, {"link", "_panic.link"}, {"recovered", "_panic.recovered"}, {"goexit", "_panic.goexit"},
}

var moduleFields = []field{{"types", "moduledata.types"}, {"etypes", "moduledata.etypes"}}

// rowOf returns the source of the table's element for the toolchain at root.
func rowOf(release, root, arch string) (string, error) {
	s := newSources(root, arch)
	if _, err := s.Import("runtime"); err != nil {
		return "", err
	}
	panics := panicFields
	if _, ok := s.find("runtime", "_panic.repanicked"); ok {
		panics = append(slices.Clone(panics), field{"repanicked", "_panic.repanicked"})
	}
	var row strings.Builder
	fmt.Fprintf(&row, "{\nrelease: %q,\n", release)
	fmt.Fprintf(&row, "g: gFields{%s},\n", s.offsets(gFields))
	fmt.Fprintf(&row, "panic: panicFields{%s},\n", s.offsets(panics))
	fmt.Fprintf(&row, "module: moduleFields{%s},\n", s.offsets(moduleFields))
	fmt.Fprintf(&row, "states: %#v,\n", s.strings("gStatusStrings"))
	fmt.Fprintf(&row, "deadExtra: %d,\n},\n", s.constant("runtime", "_Gdeadextra"))
	s.checkConstants()
	return row.String(), s.err
}

func (s *sources) offsets(fields []field) string {
	var parts []string
	for _, f := range fields {
		parts = append(parts, fmt.Sprintf("%s: %d", f.ours, s.offset("runtime", f.theirs)))
	}
	return strings.Join(parts, ", ")
}

// checkConstants checks what package goroutines takes to be the same in every release.
func (s *sources) checkConstants() {
	const abi = "internal/abi"
	for name, want := range map[string]int64{"_Grunning": 2, "_Gwaiting": 4, "_Gdead": 6, "_Gscan": 0x1000} {
		s.expect(name, s.constant("runtime", name), want)
	}
	for name, want := range map[string]int64{"Type.Size_": 0, "Type.TFlag": 20, "Type.Kind_": 23, "Type.Str": 40} {
		s.expect(name, s.offset(abi, name), want)
	}
	s.expect("TFlagExtraStar", s.constant(abi, "TFlagExtraStar"), 2)
	for name, want := range map[string]reflect.Kind{"Bool": reflect.Bool, "Complex128": reflect.Complex128, "String": reflect.String} {
		s.expect(name, s.constant(abi, name), int64(want))
	}
	if reasons := s.strings("waitReasonStrings"); len(reasons) < 2 || reasons[1] != "GC assist marking" {
		s.failf("the wait reasons begin otherwise: %q", reasons)
	}
	last := s.offset("runtime", "g.startpc")
	for _, f := range gFields {
		if s.offset("runtime", f.theirs) > last {
			s.failf("%s comes after g.startpc, where reading ends", f.theirs)
		}
	}
}

func (s *sources) expect(name string, got, want int64) {
	if got != want {
		s.failf("%s is %d, not %d", name, got, want)
	}
}
