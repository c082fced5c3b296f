package release

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testing/testenv"
)

// A fenced block of a document means what its language says:
//
//	sh     is run from the module's root, with unspool on PATH
//	text   straight after an sh block, is its output; a line "..." stands for any lines
//	go     stands in a Go file that is compiled, apart from indentation
type block struct {
	language, text string
	adjacent       bool // only blank lines part it from the block before
}

var (
	fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	link  = regexp.MustCompile(`\]\(([^)#:]+)(?:#[^)]*)?\)`)
)

func blocks(document string) (found []block) {
	end := 0
	for _, m := range fence.FindAllStringSubmatchIndex(document, -1) {
		found = append(found, block{document[m[2]:m[3]], document[m[4]:m[5]], strings.TrimSpace(document[end:m[0]]) == ""})
		end = m[1]
	}
	return found
}

// files returns the text of each of the module's files with that extension, by path.
func files(t *testing.T, extension string) map[string]string {
	texts, root := map[string]string{}, os.DirFS(testenv.Root(t))
	err := fs.WalkDir(root, ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == ".git" || d.Name() == "testdata") {
			return fs.SkipDir
		} else if err != nil || filepath.Ext(path) != extension {
			return err
		}
		data, err := fs.ReadFile(root, path)
		texts[path] = strings.ReplaceAll(string(data), "\r\n", "\n")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func TestDocumentedCommands(t *testing.T) {
	for path, document := range files(t, ".md") {
		all := blocks(document)
		for i, b := range all {
			if b.language != "sh" {
				continue
			}
			t.Run(path, func(t *testing.T) {
				got := runScript(t, b.text)
				if i+1 < len(all) && all[i+1].language == "text" && all[i+1].adjacent {
					pattern := strings.ReplaceAll("\n"+regexp.QuoteMeta(all[i+1].text), "\n\\.\\.\\.\n", "\n(?s:.*\n)?")
					if !regexp.MustCompile("^" + pattern + "$").MatchString("\n" + got) {
						t.Errorf("%s(-documented +real):\n%s", b.text, cmp.Diff(all[i+1].text, got))
					}
				}
			})
		}
	}
}

// runScript returns the standard output of script, with paths relative to the module.
func runScript(t *testing.T, script string) string {
	shell, bin := testenv.Tool(t, "bash"), t.TempDir()
	for _, tool := range []string{"gcc", "gdb", "perf"} {
		if regexp.MustCompile(`(?m)^` + tool + ` `).MatchString(script) {
			testenv.Tool(t, tool)
		}
	}
	if err := os.Symlink(testenv.Unspool(t), filepath.Join(bin, "unspool")); err != nil {
		t.Fatal(err)
	}
	script = strings.ReplaceAll(script, "go test ./...\n", "") // that is what is running
	out := testenv.Run(t, testenv.Root(t), "env", "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir(), "GOBIN="+t.TempDir(), shell, "-ec", script)
	return strings.ReplaceAll(out, testenv.Root(t)+"/", "")
}

func TestDocumentedGoIsCompiled(t *testing.T) {
	flat := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	var sources strings.Builder
	for _, source := range files(t, ".go") {
		sources.WriteString(flat(source))
	}
	for path, document := range files(t, ".md") {
		for _, b := range blocks(document) {
			if b.language == "go" && !strings.Contains(sources.String(), flat(b.text)) {
				t.Errorf("%s has Go that no file has:\n%s", path, b.text)
			}
		}
	}
}

func TestLinks(t *testing.T) {
	documents := files(t, ".md")
	for path, document := range documents {
		for _, m := range link.FindAllStringSubmatch(fence.ReplaceAllString(document, ""), -1) {
			if _, err := os.Stat(filepath.Join(testenv.Root(t), filepath.Dir(path), m[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
		if strings.HasPrefix(path, "docs/") && !strings.Contains(documents["README.md"], "("+path+")") {
			t.Errorf("the README does not list %s", path)
		}
	}
}
