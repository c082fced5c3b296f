package demangle

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ianlancetaylor/demangle"

	"example.com/unspool/internal/testing/testenv"
)

// The C++ forms are those of c++filt.
var demangled = []struct{ mangled, full, short string }{
	{"main", "main", "main"},
	{"_Z6handlei", "handle(int)", "handle"},
	{"_ZN2ns3boxIiE3getEv", "ns::box<int>::get()", "ns::box::get"},
	{"_Z3maxIiET_S0_S0_", "int max<int>(int, int)", "max"},
	{"_Z1fv.cold", "f() [clone .cold]", "f"},
	{"_Znwm@plt", "operator new(unsigned long)@plt", "operator new@plt"},
	{"_ZN4demo4shop4open17h0123456789abcdefE", "demo::shop::open", "demo::shop::open"},
	{"_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", "core::ptr::drop_in_place<u8>", "core::ptr::drop_in_place"},
	{"_ZN3std8__rust_f17h0123456789abcdefE", "std::__rust_f", "std::__rust_f"},
	{"_ZN3std6_print28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "std::_print::{{closure}}", "std::_print::{{closure}}"},
	{"_RNvNtCs1234_4demo4shop4open", "demo::shop::open", "demo::shop::open"},
	{"_RINvCs1234_4demo4swaphE", "demo::swap::<u8>", "demo::swap"},
	{"_RNvYhNtCs1234_4demo4Till4ring", "<u8 as demo::Till>::ring", "<u8 as demo::Till>::ring"},
	{"_Z!", "_Z!", "_Z!"},
	{"_Read", "_Read", "_Read"},
}

func TestDemangle(t *testing.T) {
	for _, c := range demangled {
		if full, short := Demangle(c.mangled, Full), Demangle(c.mangled, Short); full != c.full || short != c.short {
			t.Errorf("%s: got %q and %q, want %q and %q", c.mangled, full, short, c.full, c.short)
		}
	}
}

// doubling returns a function template in which each parameter is a pair of the
// one before.
func doubling(levels int) string {
	name := "_Z1fIiEv1pIT_T_E"
	for i := range levels {
		previous := "S" + strings.ToUpper(strconv.FormatInt(int64(i+3), 36)) + "_"
		name += "S0_I" + previous + previous + "E"
	}
	return name
}

func TestLimits(t *testing.T) {
	if got := Demangle(doubling(1), Full); got != "void f<int>(p<int, int>, p<p<int, int>, p<int, int> >)" {
		t.Fatalf("the name does not double: %s", got)
	}
	if got := Demangle(doubling(11), Full); len(got) != 1<<maxDemangledLog2+3 || !strings.HasSuffix(got, "...") {
		t.Errorf("a name past the limit on output came to %d bytes", len(got))
	}
	for _, name := range []string{doubling(20), doubling(1000), "_Z1f" + strings.Repeat("P", maxMangled) + "i"} {
		if Demangle(name, Full) != name {
			t.Errorf("a name of %d bytes past the limits was demangled", len(name))
		}
	}
}

// A name that the sizer cannot follow may be left mangled, so it must follow
// all that a compiler writes.
func TestSizerFollowsRealNames(t *testing.T) {
	library := testenv.File(t, "/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1", "libllvm19")
	checked := 0
	for name := range strings.FieldsSeq(testenv.Run(t, "", testenv.Tool(t, "nm"), "-Dj", "--without-symbol-versions", library)) {
		if !strings.HasPrefix(name, "_Z") {
			continue
		}
		checked++
		s := sizer{rest: name[len("_Z"):], length: len(name)}
		s.encoding()
		if s.failed && demangle.Filter(name) != name && countReferences(name) > 0 {
			t.Errorf("cannot follow %s", name)
		}
	}
	if checked < 10_000 {
		t.Errorf("found only %d names", checked)
	}
}

func TestShowSourceNames(t *testing.T) {
	for source, want := range map[string]string{
		"ns::box<pair<int, int> >::get":  "ns::box::get",
		"box<int>::operator<< <char>":    "box::operator<<",
		"box<int>::operator<":            "box::operator<",
		"box<int>::operator->":           "box::operator->",
		"f<int>::{lambda}::operator()":   "f::{lambda}::operator()",
		"unbalanced<int":                 "unbalanced<int",
		"(anonymous namespace)::f<char>": "(anonymous namespace)::f",
	} {
		n := Name{Linkage: "not_mangled", Source: source}
		full, _ := n.Show(Full, new(Memo))
		if short, _ := n.Show(Short, new(Memo)); full != source || short != want {
			t.Errorf("%s: got %q and %q, want %q", source, full, short, want)
		}
	}
}

func TestTrimClone(t *testing.T) {
	for name, want := range map[string]string{
		"f.cold": "f", "f.part.0.isra.0.cold": "f", "_Z1fv.constprop.12": "_Z1fv", "f.lto_priv.0": "f",
		"f._omp_fn": "f._omp_fn", "fmt.Println": "fmt.Println", ".0": ".0", "f.": "f.",
	} {
		if got := TrimClone(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func FuzzDemangle(f *testing.F) {
	for _, c := range demangled {
		f.Add(c.mangled)
	}
	f.Add(doubling(5))
	f.Fuzz(func(t *testing.T, name string) {
		for form := range forms {
			if got := Demangle(name, form); len(got) > len(name)+1<<maxDemangledLog2+3 || (got == "" && name != "") {
				t.Errorf("%d bytes came to %d", len(name), len(got))
			}
		}
	})
}
