package output

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/pprof/profile"

	"example.com/unspool/internal/stacks"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/unwind"
)

func call(name string, line int) stacks.Frame {
	return stacks.Frame{PC: 0x1000, Place: &stacks.Place{Function: name, File: "/src/a.c", Line: line, Module: "/bin/app"}}
}

// timed returns a complete stack of so many milliseconds, innermost frame first.
func timed(milliseconds uint64, frames ...stacks.Frame) *stacks.Stack {
	return &stacks.Stack{Event: "cpu-clock", Name: "app", Weight: milliseconds * 1e6, Frames: frames, End: unwind.End{Reason: unwind.Complete}}
}

const hostileName = `</script><img src=x onerror="document.title='leaked'"><!--`

// oneSecond is a profile of 1,000 ms.
func oneSecond() []*stacks.Stack {
	main, helper := call("main", 9), call("helper", 2)
	helper.Kind = stacks.Inlined
	kernel := stacks.Frame{PC: 0xffffffff81000000, Place: &stacks.Place{Function: "sys_read", Module: "[kernel]"}}
	cut := timed(100, call("work", 5))
	cut.End.Reason = unwind.Truncated
	return []*stacks.Stack{
		timed(300, call("work", 5), main),
		timed(100, call("work", 6), call("work", 7), main),
		timed(200, helper, call("work", 6), main),
		timed(199, kernel, main),
		timed(100, call(hostileName, 1), main),
		timed(1, call("rare", 1), main),
		cut,
	}
}

func writeAll(t *testing.T, format func(io.Writer) Writer, all []*stacks.Stack) string {
	t.Helper()
	var out strings.Builder
	w := format(&out)
	for _, st := range all {
		if err := w.Write(st); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTop(t *testing.T) {
	faults := &stacks.Stack{Event: "faults", Frames: []stacks.Frame{call("main\x1b", 1)}}
	want := `cpu-clock: 7 samples, 1s
10.0% is in stacks that were cut short, whose outer functions TOTAL lacks.

  SELF   TOTAL  FUNCTION
 50.0%   70.0%  work  (a.c:5)
 20.0%   20.0%  helper  (a.c:2)
 19.9%   19.9%  sys_read  ([kernel])
 10.0%   10.0%  ` + hostileName + `  (a.c:1)
  0.0%   90.0%  main  (a.c:9)

1 more function under 0.5% in total.

faults: 1 sample

  SELF   TOTAL  FUNCTION
100.0%  100.0%  main\x1b  (a.c:1)
`
	if diff := cmp.Diff(want, writeAll(t, NewTop, append(oneSecond(), faults))); diff != "" {
		t.Error(diff)
	}
}

func TestTopRoundsTheTime(t *testing.T) {
	stack := &stacks.Stack{Event: "cpu-clock", Weight: 141_414_140, Frames: []stacks.Frame{call("main", 1)}}
	if got := writeAll(t, NewTop, []*stacks.Stack{stack}); !strings.HasPrefix(got, "cpu-clock: 1 sample, 141ms\n") {
		t.Error(got)
	}
}

func TestTopForgetsStacksOnceItHasAddedThemUp(t *testing.T) {
	const side = 100 // Its square is more than twice maxPendingStacks.
	var out strings.Builder
	w := NewTop(&out).(*topWriter)
	for i := range side * side {
		err := w.Write(timed(1, call("inner", 1+i%side), call("outer", 1+i/side)))
		if pending := len(w.events[0].stacks); err != nil || pending > maxPendingStacks {
			t.Fatalf("%d stacks are kept, %v", pending, err)
		}
	}
	if err := w.Flush(); err != nil || !strings.HasSuffix(out.String(), "100.0%  100.0%  inner  (a.c:1)\n  0.0%  100.0%  outer  (a.c:1)\n") {
		t.Errorf("%v\n%s", err, &out)
	}
}

func TestPythonFunctionsOfDifferentFilesStayApart(t *testing.T) {
	module := func(file string) stacks.Frame {
		return stacks.Frame{Kind: stacks.Interpreted, Place: &stacks.Place{Function: "<module>", File: file, Line: 1}}
	}
	all := []*stacks.Stack{timed(3, module("a.py")), timed(1, module("b.py"))}
	if got := writeAll(t, NewTop, all); !strings.Contains(got, "75.0%  <module>  (a.py:1)\n 25.0%") {
		t.Errorf("got\n%s", got)
	}
	if data := flameDataOf(t, all); !slices.Contains(data.Texts, "python") {
		t.Errorf("no box has the class python: %v", data.Texts)
	}
}

func newFlameGraph(w io.Writer) Writer { return NewFlameGraph(w, hostileName) }

func flameDataOf(t *testing.T, all []*stacks.Stack) (data flameData) {
	t.Helper()
	_, rest, _ := strings.Cut(writeAll(t, newFlameGraph, all), `type="application/json">`)
	text, _, _ := strings.Cut(rest, "</script>")
	if err := json.Unmarshal([]byte(text), &data); err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFlameGraphStaysSmall(t *testing.T) {
	main := call("main", 1)
	wide := []*stacks.Stack{timed(1e6, call("heavy", 1), main)}
	for i := range maxFlameBoxes {
		wide = append(wide, timed(1, call(fmt.Sprint("light", i), 1), main))
	}
	if data := flameDataOf(t, wide); len(data.Events[0].Boxes) != 4 || data.Events[0].Omitted != maxFlameBoxes || !slices.Contains(data.Texts, "heavy") {
		t.Errorf("%d boxes are kept, and %d left out", len(data.Events[0].Boxes), data.Events[0].Omitted)
	}
	deep := timed(1, slices.Repeat([]stacks.Frame{main}, 10*maxFlameDepth)...)
	if data := flameDataOf(t, []*stacks.Stack{deep}); len(data.Events[0].Boxes) != maxFlameDepth+2 {
		t.Errorf("a deep stack has %d boxes", len(data.Events[0].Boxes))
	}
}

// userScript does what a reader would, and writes down what the page shows.
const userScript = `<script>
const seen = [];
const boxes = () => [...document.querySelectorAll("#graph div")];
const named = name => boxes().filter(div => div.textContent === name).at(-1);
const share = div => Math.round(100 * div.getBoundingClientRect().width / element("graph").clientWidth);
const send = (target, type) => target.dispatchEvent(new MouseEvent(type, {bubbles: true}));
const labelled = boxes().filter(div => div.textContent);
seen.push(...labelled.map(div => [div.offsetTop / 18, div.className, div.textContent, share(div)].join(" ")));
send(named("helper"), "mousemove");
seen.push(element("details").textContent);
send(named("sys_read"), "click");
seen.push("zoomed " + share(named("sys_read")) + " " + boxes().length);
send(element("reset"), "click");
element("search").value = "WORK";
send(element("search"), "input");
seen.push(element("matched").textContent + " " + document.querySelectorAll(".match").length);
seen.push(document.title, "images " + document.images.length, "loads " + performance.getEntriesByType("resource").length);
document.body.textContent = "SEEN" + JSON.stringify(seen) + "SEEN";
</script>`

func TestFlameGraphInABrowser(t *testing.T) {
	chromium, dir := testenv.Tool(t, "chromium"), t.TempDir()
	page := filepath.Join(dir, "flame.html")
	if err := os.WriteFile(page, []byte(writeAll(t, newFlameGraph, oneSecond())+userScript), 0o666); err != nil {
		t.Fatal(err)
	}
	argv := []string{
		chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + dir, "--window-size=1200,800", "--dump-dom",
	}
	if os.Geteuid() == 0 { // Chromium does not start as root otherwise.
		argv = append(argv, "--no-sandbox")
	}
	dom := testenv.Run(t, dir, append(argv, "file://"+page)...)
	var got []string
	if m := regexp.MustCompile(`SEEN(\[.*\])SEEN`).FindStringSubmatch(dom); m == nil || json.Unmarshal([]byte(html.UnescapeString(m[1])), &got) != nil {
		t.Fatalf("the script did not finish:\n%.2000s", dom)
	}
	want := []string{
		"0 thread all 100",
		"1 thread app 100",
		"2 native main 90",
		"3 native " + hostileName + " 10",
		"3 kernel sys_read 20",
		"3 native work 60",
		"4 inlined helper 20",
		"4 native work 10",
		"2 cut [cut short: truncated] 10",
		"3 native work 10",
		"helper\n/src/a.c:2\ninlined, in app\n20.0% of all (1 sample, 200 ms), 20.0% self",
		"zoomed 100 4",
		"70.0% matched 3",
		hostileName, "images 0", "loads 0",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPprofOfARecording(t *testing.T) {
	start := time.Now().Add(-time.Minute)
	format := func(w io.Writer) Writer { return NewPprof(w, PprofOptions{Counts: true, Start: start}) }
	main := call("main", 1)
	p, err := profile.Parse(strings.NewReader(writeAll(t, format, []*stacks.Stack{timed(3, main), timed(5, main), timed(4, call("other", 1))})))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(p.Period, " ", p.DefaultSampleType, " ", p.SampleType[1].Type, "/", p.SampleType[1].Unit, " ", p.Sample[0].Value, p.Sample[1].Value)
	if want := "4000000 cpu-clock samples/count [8000000 2] [4000000 1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if p.TimeNanos != start.UnixNano() || time.Duration(p.DurationNanos) < time.Minute {
		t.Errorf("it starts at %d and lasts %d", p.TimeNanos, p.DurationNanos)
	}
}
