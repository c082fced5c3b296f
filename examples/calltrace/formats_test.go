package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTop(t *testing.T) {
	trace := save(t, sample().bytes())
	wantText(t, calltrace(t, 0, trace, "--top", "1"), "0x200\n(2 more, left out by --top)\n", "traced time 675 ns")
	wantText(t, calltrace(t, 0, trace, "--top", "1", "--sort", "inclusive"), "0x100\n(2 more")
	wantText(t, calltrace(t, 0, trace, "--top", "1", "--format", "callers"), "0x100 <- 0xf\n(5 more")
	wantEqual(t, "room for all", calltrace(t, 0, trace, "--top", "3"), calltrace(t, 0, trace))
	for _, args := range []string{"--top=0 a", "--top=1 --format=json a", "--sort=calls --format=callers a", "--sort=x a", "diff --min-count=5 a b"} {
		calltrace(t, exitUsage, strings.Fields(args)...)
	}

	two := func(first, second uint64) string {
		return save(t, new(script).enter(0x100).wait(first).exit().enter(0x200).wait(second).exit().block(1).bytes())
	}
	out := calltrace(t, exitRegression, "diff", two(1000, 10), two(500, 20), "--top=1", "--fail-over=50")
	wantText(t, out, "-50.0%  0x100\n", "+100.0%  0x200\n(1 more") // a row that fails is always listed
}

func TestFlameGraph(t *testing.T) {
	page := calltrace(t, 0, "--format=flamegraph", save(t, sample().bytes()))
	var data struct {
		Texts  []string
		Events []struct {
			InNanoseconds bool
			Boxes         [][]int
		}
	}
	text := regexp.MustCompile(`\{"title":.*\}`).FindString(page)
	if err := json.Unmarshal([]byte(text), &data); err != nil || len(data.Events) != 1 || !data.Events[0].InNanoseconds {
		t.Fatalf("%v: %s", err, text)
	}
	type box struct {
		Depth       int
		Name        string
		Total, Self int
	}
	var boxes []box
	for _, b := range data.Events[0].Boxes {
		boxes = append(boxes, box{b[0], data.Texts[b[5]], b[1], b[3]})
	}
	wantEqual(t, "boxes", boxes, []box{
		{0, "all", 675, 0}, {1, "0x100", 635, 315}, {2, "0x200", 290, 240}, {3, "0x200", 50, 50}, {2, "0x300", 30, 30}, {1, "0x200", 40, 40},
	})
}

// The files in testdata/release are as the first release wrote them.
func TestFilesOfTheRelease(t *testing.T) {
	const trace, saved = "testdata/release/shop.trace", "testdata/release/shop.json"
	root := t.TempDir()
	recordedDir := filepath.Join(root, "tmp", "shop")
	if err := os.CopyFS(recordedDir, os.DirFS("testdata/release")); err != nil {
		t.Fatal(err)
	}
	var then report
	if err := json.Unmarshal(contentOf(t, saved), &then); err != nil {
		t.Fatal(err)
	}
	now := jsonReport(t, "--sysroot", root, trace)
	wantEqual(t, "calls", callCounts(now), map[string]uint64{"order": 2, "price": 100})
	wantEqual(t, "functions", now.Functions, then.Functions)
	wantEqual(t, "totals", now.Summary.totals, then.Summary.totals)
	// The program that called order is not at hand, so that is the one site with another name.
	for i, c := range then.Callers {
		wantEqual(t, "the cost of a call site", now.Callers[i].cost, c.cost)
	}
	for key := range metrics {
		out := calltrace(t, 0, "diff", "--sysroot", root, "--key", key, "--fail-over", "0", saved, trace)
		wantText(t, out, "+0.0%  order (shop.c)\n", "+0.0%  price (shop.c)\n")
	}
}
