package e2e

import (
	"bytes"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/pprof/profile"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

func TestTailCallsInEveryFormat(t *testing.T) {
	w := newWorkshop(t)
	source := filepath.Join(testenv.Root(t), "internal", "testing", "e2e", "testdata", "stacks", "tailcalls.c")
	testenv.Run(t, w.dir, testenv.Tool(t, "gcc"), "-g", "-O2", "-o", "prog", source)
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	reader, err := capture.Open(w.crash("./prog"), store, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()

	var with, without unspool.Stack
	tracer := unspool.NewTracer(&unspool.Options{TailCalls: true})
	for sample, err := range reader.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		unspool.NewTracer(nil).Trace(t.Context(), &without, sample)
		tracer.Trace(t.Context(), &with, sample)
	}
	if len(with.Frames) != len(without.Frames)+2 || with.Signature() != without.Signature() {
		t.Errorf("with tail calls: %s\n%v\nwithout: %s\n%v", with.Signature(), &with, without.Signature(), &without)
	}

	for format, pattern := range map[unspool.Format]string{
		unspool.Text:   `second at \S+:9 \[tail call\]\n.* first at \S+\.c \[tail call\]\n.* main at \S+:22\n`,
		unspool.JSON:   `"function":"second"[^}]*"tail_call":true},[^}]*"function":"first"[^}]*"tail_call":true},[^}]*"function":"main"`,
		unspool.Folded: `;main;first;second;`,
		unspool.Pprof:  `second \S+:9:.*\n.* first \S+:0:.*\n.* main `,
	} {
		var out bytes.Buffer
		writer, err := unspool.NewWriter(&out, format, nil)
		if err != nil || writer.Write(&with) != nil || writer.Close() != nil {
			t.Fatalf("%s cannot be written: %v", format, err)
		}
		got := out.String()
		if format == unspool.Pprof {
			p, err := profile.Parse(&out)
			if err != nil {
				t.Fatal(err)
			}
			got = p.String()
		}
		if !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%s does not match %s:\n%s", format, pattern, got)
		}
	}
}
