package doctor_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

func fixtureBytes(t *testing.T, name string) string {
	data, err := os.ReadFile(testbins.Get(t, machine.AMD64, name).Program)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// enterTree makes the files in a new working directory. Content "-> X" makes a link to X.
func enterTree(t *testing.T, files map[string]string) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links")
	}
	t.Chdir(t.TempDir())
	for path, content := range files {
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func wantFound(t *testing.T, v *doctor.Inventory, problem doctor.Problem, want ...string) {
	t.Helper()
	var got []string
	for _, f := range v.Find(problem) {
		got = append(got, f.Module)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", problem, diff)
	}
}

func TestExamineFilesWalksATree(t *testing.T) {
	noTables, noFramePointers := fixtureBytes(t, "calls-fp"), fixtureBytes(t, "calls-gcc")
	enterTree(t, map[string]string{
		"dist/bin/app":            noTables,
		"dist/lib/x/.y/libz.so.1": noFramePointers,
		"dist/libz.so":            "-> lib/x/.y/libz.so.1",
		"dist/lib64":              "-> lib",
		"dist/lib/loop":           "-> ..",
		"dist/up":                 "-> ..",
		"dist/gone":               "-> nowhere",
		"dist/self":               "-> self",
		"dist/plugins":            "-> ../store",
		"dist/app.o":              noTables[:16] + "\x01" + noTables[17:],
		"dist/core":               noTables[:16] + "\x04" + noTables[17:],
		"dist/libz.a":             "!<arch>\n",
		"dist/libempty.so.2":      "",
		"dist/README":             "hello",
		"dist/empty":              "",
		"store/plugin":            noTables,
		"not-shipped":             noFramePointers,
	})
	v, err := doctor.ExamineFiles([]string{"dist", "dist/bin", "dist/libz.so"}, nil, nil)
	if err != nil || len(v.Modules) != 3 || v.OtherFiles != 2 {
		t.Fatalf("%v: %+v", err, v)
	}
	wantFound(t, v, doctor.NoFramePointers, "dist/lib/x/.y/libz.so.1")
	wantFound(t, v, doctor.NoUnwindTables, "dist/bin/app", "dist/plugins/plugin")
	var skipped []string
	for _, s := range v.Skipped {
		skipped = append(skipped, filepath.Base(s.Path))
	}
	if diff := cmp.Diff(strings.Fields("app.o core gone libempty.so.2 libz.a self up"), skipped); diff != "" {
		t.Errorf("skipped (-want +got):\n%s", diff)
	}
}

func TestExamineFilesPassesNothingInSilence(t *testing.T) {
	good := fixtureBytes(t, "calls-fp")
	enterTree(t, map[string]string{
		"dist/good":       good,
		"dist/magic-only": good[:4],
		"dist/no-tail":    good[:len(good)-100],
		"dist/sparc":      good[:18] + "\x2b" + good[19:],
		"dist/unreadable": good,
		"docs/README":     "hello",
	})
	bad := []string{"dist/magic-only", "dist/no-tail", "dist/sparc"}
	if os.Geteuid() != 0 { // root reads anything
		if err := os.Chmod("dist/unreadable", 0); err != nil {
			t.Fatal(err)
		}
		bad = append(bad, "dist/unreadable")
	}
	bad = append(bad, "docs/README")
	v, err := doctor.ExamineFiles([]string{"dist", "docs", "docs/README", "typo"}, nil, nil)
	wantFound(t, v, doctor.BadFile, bad...)
	wantFound(t, v, doctor.MissingFile, "docs", "typo")
	for _, name := range append(bad, "docs: it holds no", "typo") {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("no %s in the error: %v", name, err)
		}
	}
	if v.Modules[0].Name != "dist/good" || v.Modules[0].Err != nil {
		t.Errorf("the whole file was not examined: %+v", v.Modules[0])
	}
	if _, err := doctor.ExamineFiles(nil, nil, nil); err == nil {
		t.Error("no paths are no error")
	}
}

func TestExamineFilesOnCompiledLibraries(t *testing.T) {
	gcc, objcopy := testenv.Tool(t, "gcc"), testenv.Tool(t, "objcopy")
	enterTree(t, map[string]string{"lib.c": "int g(int);\nint f(int x) { return g(x) + g(x + 1); }\n", "data.c": "int table[9] = {1};\n"})
	for name, flags := range map[string]string{
		"whole.so":     "-g -fno-omit-frame-pointer",
		"no-fp.so":     "-fomit-frame-pointer",
		"no-tables.so": "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables",
	} {
		testenv.Run(t, "", append([]string{gcc, "-O2", "-shared", "-fPIC", "-o", name, "lib.c"}, strings.Fields(flags)...)...)
	}
	testenv.Run(t, "", gcc, "-shared", "-fPIC", "-o", "data.so", "data.c")
	testenv.Run(t, "", objcopy, "--only-keep-debug", "whole.so", "whole.debug")
	v, err := doctor.ExamineFiles([]string{"."}, nil, nil)
	if err != nil || len(v.Modules) != 4 || len(v.Skipped) != 1 {
		t.Fatalf("%v: %+v", err, v)
	}
	wantFound(t, v, doctor.NoFramePointers, "./no-fp.so")
	wantFound(t, v, doctor.NoUnwindTables, "./no-tables.so")
	if _, err := doctor.ExamineFiles([]string{"whole.debug"}, nil, nil); err == nil {
		t.Error("a debug file passes, though it has no code")
	}
}

func TestParseProblemKnowsEveryConstant(t *testing.T) {
	api, err := os.ReadFile(filepath.Join(testenv.Root(t), "api.txt"))
	names := regexp.MustCompile(`doctor: const \w+ Problem = "(.*)"`).FindAllStringSubmatch(string(api), -1)
	if err != nil || len(names) == 0 {
		t.Fatalf("no problems in api.txt: %v", err)
	}
	for _, name := range names {
		if p, err := doctor.ParseProblem(name[1]); err != nil || string(p) != name[1] {
			t.Errorf("%s: %q, %v", name[1], p, err)
		}
	}
}
