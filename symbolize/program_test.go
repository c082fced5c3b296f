package symbolize

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
)

// A program is a source file of testdata, built in a directory of its own. A comment
// "@name" in the source marks a line.
type program struct {
	t            *testing.T
	target       testenv.Target
	dir, path    string
	source, text string
}

func build(t *testing.T, target testenv.Target, compiler, source string, flags ...string) *program {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("testdata", source))
	must(t, err)
	p := &program{t: t, target: target, dir: t.TempDir(), source: source, text: string(read(t, source))}
	p.path = filepath.Join(p.dir, "prog")
	testenv.Run(t, p.dir, slices.Concat([]string{compiler, "-g", "-O1", "-Wl,--build-id", "-o", p.path, source}, flags)...)
	return p
}

// run returns all that the program prints, however it ends.
func (p *program) run(environment ...string) string {
	argv := []string{p.path}
	if p.target.QEMU != "" {
		argv = []string{testenv.Tool(p.t, p.target.QEMU), "-L", p.target.Sysroot, p.path}
	}
	cmd := testenv.Command(p.t, p.dir, argv...)
	cmd.Env = append(cmd.Env, environment...)
	out, _ := cmd.CombinedOutput()
	return string(out)
}

// marked returns "FUNCTION:LINE" for the line that is marked with each function's name.
func (p *program) marked(functions ...string) (places []string) {
	for _, function := range functions {
		before, _, found := strings.Cut(p.text, "// @"+function+"\n")
		if !found {
			p.t.Fatalf("no line is marked %s", function)
		}
		places = append(places, fmt.Sprintf("%s:%d", function, strings.Count(before, "\n")+1))
	}
	return places
}

// placesIn returns "FUNCTION:LINE" for each place in the program's source that a log names.
func (p *program) placesIn(log string) (places []string) {
	pattern := regexp.MustCompile(` in (\w+) (?:at )?` + regexp.QuoteMeta(p.source) + `:(\d+)`)
	for _, m := range pattern.FindAllStringSubmatch(log, -1) {
		places = append(places, m[1]+":"+m[2])
	}
	return places
}

// symbolizeLog returns what Log makes of text, and its warnings.
func symbolizeLog(t *testing.T, text string, opts Options) (named string, warnings []error) {
	t.Helper()
	opts.Warn = func(err error) { warnings = append(warnings, err) }
	var out bytes.Buffer
	must(t, Log(t.Context(), &out, strings.NewReader(text), &opts))
	return out.String(), warnings
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
