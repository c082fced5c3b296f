package snapshot_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

func TestFixtureSnapshots(t *testing.T) {
	for _, f := range capturetest.FixturesWithCores(t) {
		t.Run(f.String(), func(t *testing.T) {
			o := capturetest.ReadPath(t, f.Snapshot, capture.Options{})
			s := o.Only(t)
			capturetest.WantWholeStack(t, s, f)
			if s.Arch != f.Arch || s.Name != f.Name || s.Signal != 11 || s.PID != 100 || s.TID != 100 || o.Warnings != "" {
				t.Errorf("got %v %q, signal %d, IDs %d and %d, warnings %q", s.Arch, s.Name, s.Signal, s.PID, s.TID, o.Warnings)
			}
		})
	}
}

const everyKey = `{"snapshot":1,"arch":"arm64","pid":7,"name":"server","pac_mask":"0x7f000000000000","mappings":[
 {"start":"0x1000","end":"0x3000","offset":"0x2000","perms":"r-xp","path":"/new/app","original_path":"/bin/app","build_id":"9F3C"},
 {"start":"0x3000","end":"0x4000","perms":"rw-p","path":"/bin/app"},
 {"start":"0x5000","end":"0x6000"}],
 "memory":[{"address":"0x5000","data":"AQIDBA=="}]}
{"tid":8,"signal":6,"time":1500,"event":"cycles","weight":18446744073709551615,
 "regs":{"pc":"0x1100","sp":"0x8008","x29":18446744073709551615,"lr":"0x1200","vg":4,"pstate":"any"},
 "recorded":["0xffff800000001000","0xffff800000002000","0x5004","0x1300"],
 "symbols":[{"address":"0x5004","function":"in","inlined":true,"file":"a.js","line":3,"column":4,"start_line":2},{"address":"0x5004","function":"out","linkage":"_out","offset":4}],
 "memory":[{"address":"0x9000","data":"CQ=="},{"address":"0x8004","data":"BQYHCAk="},{"address":"0x8000","data":"AQIDBAU="},{"address":"0x5002","data":"/w=="}]}
{"name":"","pid":9,"recorded":["0x1100","0x1200"],"recorded_exact":[1]}
`

func checkEveryKey(t *testing.T, o capturetest.Outcome) {
	t.Helper()
	if o.Err != nil || len(o.Samples) != 2 {
		t.Fatalf("got %d samples and error %v", len(o.Samples), o.Err)
	}
	regs := machine.NewRegs(machine.ARM64, 0x1100, 0x8008)
	regs.Set(29, 1<<64-1)
	regs.Set(30, 0x1200)
	regs.Set(46, 4)
	at := func(pc uint64, exact bool) unwind.Frame {
		return unwind.Frame{PC: pc, Method: unwind.Recorded, Exact: exact}
	}
	want := []*capture.Sample{{
		Thread: unwind.Thread{
			Regs: regs, PACMask: 0x7f << 48,
			Stack:    machine.Bytes{Addr: 0x8000, Data: []byte{1, 2, 3, 4, 5, 6, 7, 8, 9}},
			Recorded: []unwind.Frame{at(0xffff800000001000, true), at(0xffff800000002000, false), at(0x5004, true), at(0x1300, false)},
		},
		Ranges: []machine.Bytes{{Addr: 0x5002, Data: []byte{0xff}}, {Addr: 0x9000, Data: []byte{9}}},
		Arch:   machine.ARM64, PID: 7, TID: 8, Name: "server", Signal: 6, Time: 1500 * time.Nanosecond, Event: "cycles", Weight: 1<<64 - 1,
	}, {
		Thread: unwind.Thread{PACMask: 0x7f << 48, Recorded: []unwind.Frame{at(0x1100, false), at(0x1200, true)}},
		Arch:   machine.ARM64, PID: 9,
	}}
	apart := cmp.FilterPath(func(p cmp.Path) bool { return p.String() == "Thread.Space" || p.String() == "Thread.Memory" }, cmp.Ignore())
	if diff := cmp.Diff(want, o.Samples, apart, cmp.Comparer(func(a, b machine.Regs) bool { return a == b })); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	thread := o.Samples[0].Thread
	buf := make([]byte, 5)
	if n, err := thread.Memory.ReadMemory(buf, 0x5000); !bytes.Equal(buf[:n], []byte{1, 2, 0xff, 4}) || err == nil {
		t.Errorf("the sample's memory over the process's reads %v, %v", buf[:n], err)
	}
	mappings := slices.Collect(thread.Space.All())
	if len(mappings) != 2 || mappings[0].Name != "/bin/app" || mappings[0].Offset != 0x2000 || mappings[1].Module != nil {
		t.Fatalf("mappings: %+v", mappings)
	}
	if info, _ := mappings[0].Module.Info(); info.Path != "/new/app" || info.BuildID != "9f3c" {
		t.Errorf("the module is %+v", info)
	}
	names, _ := symbol.New(nil).AppendProcess(nil, thread.Space, 0x5004)
	wantNames := []symbol.Location{{Function: "in", Inlined: true, File: "a.js", Line: 3, Column: 4, StartLine: 2}, {Function: "out", Linkage: "_out", Offset: 4}}
	if diff := cmp.Diff(wantNames, names); diff != "" {
		t.Errorf("names (-want +got):\n%s", diff)
	}
}

func TestSnapshotKeys(t *testing.T) {
	o := capturetest.ReadStream(t, []byte(everyKey), capture.Options{})
	checkEveryKey(t, o)
	t.Run("written again", func(t *testing.T) {
		checkEveryKey(t, capturetest.ReadStream(t, capturetest.SnapshotOf(t, o.Samples...), capture.Options{}))
	})
	t.Run("a byte at a time", func(t *testing.T) {
		checkEveryKey(t, capturetest.ReadWith(t, capture.Options{}, func(s *module.Store, o *capture.Options) (*capture.Reader, error) {
			return capture.NewReader(iotest.OneByteReader(strings.NewReader(everyKey)), s, o)
		}))
	})
}

func replace(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func rewrite(pattern string, fn func(string) string) func(string) string {
	return func(s string) string { return regexp.MustCompile(pattern).ReplaceAllStringFunc(s, fn) }
}

func eachObject(fn func(string) string) func(string) string { return rewrite(`.+`, fn) }

func inData(fn func(string) string) func(string) string {
	return rewrite(`"data":"[^"]*`, func(s string) string { return s[:8] + fn(s[8:]) })
}

// snapshotForms are the ways in which other programs write the same snapshot.
var snapshotForms = map[string]func(string) string{
	"byte order mark":    eachObject(func(s string) string { return "\ufeff" + s }),
	"CRLF":               replace("\n", "\r\n"),
	"blank lines":        eachObject(func(s string) string { return strings.Repeat("\n \t", 20) + s }),
	"no line ends":       replace("\n", ""),
	"upper-case hex":     rewrite(`"0x[0-9a-f]+"|"[0-9a-f]{40}"`, strings.ToUpper),
	"padded hex":         replace(`"0x`, `"0x0000000000000000`),
	"upper-case regs":    rewrite(`"(r[a-z0-9]{1,2}|x\d+|pc|sp)":`, strings.ToUpper),
	"uname and Go names": replace("x86-64", "x86_64", "arm64", "aarch64"),
	"amd64":              replace("x86-64", "amd64"),
	"spaces and points":  replace(`"0x`, `" 0x`, `:100`, `:100.0`),
	"no perms":           replace(`"perms":"r-xp",`, ""),
	"null":               replace(`"pid":100`, `"pid":null,"event":null,"time":null`, `"offset":"0x0"`, `"offset":null`, `"regs":{`, `"recorded":null,"regs":{"r15":null,`),
	"unknown keys":       replace(`"address"`, `"x":{"regs":[1.5e3,-2,{"a":"\"}]"}],"y":true},"address"`, `"regs":{`, `"truth":[],"regs":{"xmm0":[1,2],"eflags":-1,`),
	"escapes":            replace("/", `\/`, "+", `\u002b`, "=", `\u003d`, `"regs"`, `"r\u0065gs"`),
	"unpadded URL-safe":  inData(replace("=", "", "+", "-", "/", "_")),
	"wrapped base64":     inData(rewrite(`.{76}`, func(s string) string { return s + `\n` })),
	"integers": rewrite(`"0x[0-9a-f]+"`, func(s string) string {
		v, _ := strconv.ParseUint(s[3:len(s)-1], 16, 64)
		return strconv.FormatUint(v, 10)
	}),
	"indented": eachObject(func(s string) string {
		var b bytes.Buffer
		_ = json.Indent(&b, []byte(s), "", "\t")
		return b.String()
	}),
	"ABI names": func(s string) string {
		if strings.Contains(s, "riscv64") {
			return replace(`"x1"`, `"ra"`, `"x2"`, `"sp"`, `"x8"`, `"s0"`, `"x10"`, `"a0"`)(s)
		}
		return replace(`"x29"`, `"fp"`, `"x30"`, `"lr"`, `"rip"`, `"pc"`)(s)
	},
}

func TestSnapshotForms(t *testing.T) {
	for _, f := range capturetest.FixturesWithCores(t) {
		dir := t.TempDir()
		capturetest.PutFile(t, filepath.Join(dir, f.Name), capturetest.Contents(t, f.Program))
		clean := capturetest.ReadPath(t, f.Snapshot, capture.Options{}).Only(t)
		for name, form := range snapshotForms {
			t.Run(f.String()+"/"+name, func(t *testing.T) {
				path := capturetest.PutFile(t, filepath.Join(dir, "snapshot"), []byte(form(string(capturetest.Contents(t, f.Snapshot)))))
				s := capturetest.ReadPath(t, path, capture.Options{}).Only(t)
				capturetest.WantWholeStack(t, s, f)
				if s.Thread.Regs != clean.Thread.Regs || !cmp.Equal(s.Thread.Stack, clean.Thread.Stack) {
					t.Error("the registers or the stack differ from the clean file's")
				}
			})
		}
	}
}

func TestSnapshotErrors(t *testing.T) {
	const process = `{"snapshot":1,"arch":"x86-64"}` + "\n\n"
	const regs = `"regs":{"rip":1,"rsp":2}`
	mapping := func(s string) string { return `{"snapshot":1,"arch":"x86-64","mappings":[` + s + `]}` }
	memory := func(s string) string { return process + `{` + regs + `,"memory":[` + s + `]}` }
	for _, c := range []struct{ text, place, cause string }{
		{`{"snapshot":3,"arch":"x86-64"}`, `line 1: key "snapshot"`, "version 3 is not supported"},
		{`{"snapshot":2,"arch":"x86-64","based_on":1}`, `line 1: key "based_on"`, "no earlier process"},
		{`{"snapshot":2,"arch":"x86-64","keep_as":4097}`, `line 1: key "keep_as"`, "limit of 4096"},
		{`{"snapshot":2,"arch":"x86-64","keep_as":1} {"snapshot":2,"arch":"x86-64","based_on":1,"memory":[]}`, `line 1: key "memory"`, "the memory of that one"},
		{`{"snapshot":1}`, `line 1: key "arch"`, "missing"},
		{`{"snapshot":1,"arch":"mips"}`, `line 1: key "arch"`, `"mips"`},
		{`{"snapshot":1,"arch":"x86-64",` + regs + `}`, `line 1: key "regs"`, "belongs to a sample"},
		{`{` + regs + `}`, `line 1`, `must have the key "snapshot"`},
		{mapping(`{"start":"401000","end":"0x402000"}`), `line 1: key "mappings[0].start"`, "ambiguous"},
		{mapping(`{"start":0x401000}`), `key "mappings[0].start"`, "needs quotes"},
		{mapping(`{"start":0401000}`), `key "mappings[0].start"`, "leading zero"},
		{mapping(`{"start":1,"end":2},{"start":2}`), `key "mappings[1].end"`, "missing"},
		{mapping(`{"start":2,"end":1}`), `key "mappings[0].end"`, "below the start"},
		{mapping(`{"start":1,"end":2,"build_id":"xyz1"}`), `key "mappings[0].build_id"`, "not a build ID"},
		{mapping(`{"start":1,"end":2,"perms":"/bin/x"}`), `key "mappings[0].perms"`, "permissions"},
		{mapping(`{"start":1,"end":2,"path":"C:\app"}`), `key "mappings[0].path"`, "bad escape"},
		{mapping(`{"start":1,"end":2},`), `key "mappings"`, "no comma"},
		{process + `{"tid":1}`, `line 3: key "regs"`, "missing"},
		{process + `{"regs":{"rsp":1}}`, `line 3: key "regs.rip"`, "program counter"},
		{process + `{"regs":{"rip":1,"x2":1}}`, `line 3: key "regs.rsp"`, "stack pointer"},
		{process + `{"regs":{"rip":1,"rsp":2,"sp":3}}`, `key "regs.sp"`, "already given"},
		{process + "{\"regs\":{\n\"rip\":1.8e19}}", `line 4: key "regs.rip"`, "not an integer"},
		{process + `{"regs":{"rip":18446744073709551616}}`, `key "regs.rip"`, "not an integer"},
		{process + `{"regs":{"rip":"0x10000000000000000"}}`, `key "regs.rip"`, "64 bits"},
		{process + `{"regs":{"rip":9007199254740992.0}}`, `key "regs.rip"`, "not an integer"},
		{process + `{"regs":{"rip":-1}}`, `key "regs.rip"`, "from 0"},
		{process + `{"tid":"7"}`, `key "tid"`, "expected an integer, found a string"},
		{process + `{"tid":7,"tid":8}`, `key "tid"`, "twice"},
		{process + `{"tid":None}`, `key "tid"`, "expected an integer"},
		{process + `{'tid':1}`, `line 3`, "double quotes"},
		{process + `{"recorded":[1],"recorded_exact":[1]}`, `key "recorded_exact"`, "not an index"},
		{process + `{"arch":"x86-64","mappings":[]}`, `key "snapshot"`, "missing"},
		{process + `Segmentation fault`, `line 3`, "expected an object"},
		{memory(`{"address":1,"data":"AAAAAAAAAAAA*AAAAAAAAAAA"}`), `key "memory[0].data"`, `not base64: it contains '*'`},
		{memory(`{"address":1,"data":"AAAAA"}`), `key "memory[0].data"`, "left over"},
		{memory(`{"data":"AAAA"}`), `key "memory[0].address"`, "missing"},
		{memory(`{"address":"0xffffffffffffffff","data":"AAAA"}`), `key "memory[0].data"`, "end of the address space"},
		{process + `{"memory":[{"address":1,"data":"AAAA`, `line 3: key "memory[0].data"`, "ends in the middle"},
		{process + `{"x":` + strings.Repeat("[", 2000), `key "x"`, "limit of 1000 levels"},
		{process + `{"name":"` + strings.Repeat("n", 1<<17), `key "name"`, "limit of 65536 bytes"},
		{process + `{"recorded":[` + strings.Repeat("1,", 1<<21), `key "recorded"`, "limit of 1048576 elements"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			capturetest.WantRefusal(t, capturetest.ReadStream(t, []byte(c.text), capture.Options{Name: "dump"}).Err, "dump: ", c.place, c.cause)
		})
	}
}

func TestSamplesBeforeAnErrorAreKept(t *testing.T) {
	o := capturetest.ReadStream(t, []byte(everyKey+`{"regs":{"pc":`), capture.Options{})
	if capturetest.WantRefusal(t, o.Err, "line 12"); len(o.Samples) != 2 {
		t.Errorf("got %d samples, want 2", len(o.Samples))
	}
	capturetest.WantText(t, "the warning", capturetest.ReadStream(t, []byte(`{"snapshot":1,"arch":"arm64"}`), capture.Options{}).Warnings, "no samples")
}

func TestEndlessMemoryIsRefused(t *testing.T) {
	head := strings.NewReader(`{"snapshot":1,"arch":"arm64","memory":[{"address":0,"data":"`)
	_, err := capture.NewReader(io.MultiReader(head, capturetest.Repeat(strings.Repeat("A", 1<<16))), module.NewStore(nil), nil)
	capturetest.WantRefusal(t, err, "limit of 256 MiB")
}

func endlessSnapshot(t testing.TB) (r *capture.Reader, sampleSize int) {
	process, sample, _ := strings.Cut(string(capturetest.Contents(t, testbins.Get(t, machine.ARM64, "signals-gcc").Snapshot)), "\n")
	process = strings.Replace(process, `"memory"`, `"unused"`, 1)
	r, err := capture.NewReader(io.MultiReader(strings.NewReader(process), capturetest.Repeat(sample)), module.NewStore(nil), nil)
	if err != nil {
		t.Fatal(err)
	}
	return r, len(sample)
}

func TestSnapshotStreamsWithoutGarbage(t *testing.T) {
	r, _ := endlessSnapshot(t)
	const samples = 2000
	var before, after runtime.MemStats
	n := 0
	for _, err := range r.Samples() {
		if n++; err != nil {
			t.Fatal(err)
		} else if n == 10 {
			runtime.ReadMemStats(&before)
		} else if n == 10+samples {
			break
		}
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / samples; each > 64 {
		t.Errorf("a sample of 10 KiB allocates %d bytes, where only its name should", each)
	}
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	for _, err := range r.Samples() {
		if !errors.Is(err, fs.ErrClosed) {
			t.Fatalf("after Close, got %v", err)
		}
	}
}

func BenchmarkReadSnapshot(b *testing.B) {
	r, size := endlessSnapshot(b)
	b.SetBytes(int64(size))
	b.ReportAllocs()
	for _, err := range r.Samples() {
		if err != nil {
			b.Fatal(err)
		}
		if !b.Loop() {
			break
		}
	}
}

func TestMappingsCannotMultiplyAnImage(t *testing.T) {
	const base, size, count = 0x10000, 4096, 1000
	var mappings []string
	for i := range count { // each is a different part of the one image
		at := size - count + i
		mappings = append(mappings, fmt.Sprintf(`{"start":%d,"end":%d,"offset":%d}`, base+at, base+at+1, at))
	}
	memory := fmt.Sprintf(`"memory":[{"address":%d,"data":"f0VMRgAA%s"}]`, base, strings.Repeat("AAAA", size/3))
	process, sample := `{"snapshot":1,"arch":"x86-64","mappings":[`+strings.Join(mappings, ",")+`]`, `{"regs":{"rip":1,"rsp":4294967296}`
	for _, text := range []string{process + "," + memory + "}" + sample + "}", process + "}" + sample + "," + memory + "}"} {
		o, images := capturetest.ReadStream(t, []byte(text), capture.Options{}), 0
		for m := range o.Only(t).Thread.Space.All() {
			if m.Module != nil {
				images++
			}
		}
		if capturetest.WantText(t, "the warning", o.Warnings, "limit of 16 times"); images == 0 || images > 32 {
			t.Errorf("%d images were made", images)
		}
	}
}

func TestCutProgramGivesNoFalseStack(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "signals-clang") // lld puts the tables before the code
	program, path := capturetest.Contents(t, f.Program), filepath.Join(t.TempDir(), "cut")
	for size := 64; size < 2048; size += 64 {
		pcs, end := capturetest.Walk(capturetest.ReadStream(t, capturetest.SnapshotWithPath(t, f, capturetest.PutFile(t, path, program[:size]), false), capture.Options{}).Only(t))
		whole := slices.Equal(pcs, f.PCs()) && end.Reason == unwind.Complete
		if !whole && (len(pcs) != 1 || end.Reason != unwind.NoModule || !strings.Contains(end.Err.Error(), "cut short")) {
			t.Errorf("%d bytes: got %#x, %v", size, pcs, end)
		}
	}
}

func TestWhichRangeIsTheStack(t *testing.T) {
	const start, size = 0x200000, 3
	for _, c := range []struct {
		name    string
		sp      uint64
		isStack bool
	}{
		{"it holds SP", start + 1, true},
		{"it ends in the red zone", start + size + 127, true},
		{"it ends below the red zone", start + size + 128, false},
		{"SP has overflowed it", start - 1<<20, true},
		{"SP is below the guard gap", start - 1<<20 - 1, false},
	} {
		text := fmt.Sprintf(`{"snapshot":1,"arch":"x86-64"}{"regs":{"rip":1,"rsp":%d},"memory":[{"address":%d,"data":"AAAA"}]}`, c.sp, start)
		stack := capturetest.ReadStream(t, []byte(text), capture.Options{}).Only(t).Thread.Stack
		if got := len(stack.Data) == size; got != c.isStack {
			t.Errorf("%s: the stack is %+v", c.name, stack)
		}
	}
}

// A JIT compiler has reused an address for a function with another frame size.
func TestSamplesWithDifferentCodeAtOneAddress(t *testing.T) {
	const code, stack = 0x10000, 0x20000
	text := fmt.Sprintf(`{"snapshot":1,"arch":"x86-64","mappings":[{"start":%d,"end":%d}]}`, code, code+0x1000)
	for _, frameSize := range []byte{8, 24} {
		generated := make([]byte, 0x1000)
		copy(generated, []byte{
			0xe8, 0x01, 0, 0, 0, // 0: call 6
			0xc3,                        // 5: ret
			0x48, 0x83, 0xec, frameSize, // 6: sub rsp, frameSize
			0x48, 0x83, 0xc4, frameSize, // 10: add rsp, frameSize
			0xc3, // 14: ret
		})
		frame := slices.Concat(make([]byte, frameSize), capturetest.Words(code+5, 0))
		text += fmt.Sprintf(`{"regs":{"rip":%d,"rsp":%d},"memory":[{"address":%d,"data":%q},{"address":%[2]d,"data":%[5]q}]}`,
			code+10, stack, code, base64.StdEncoding.EncodeToString(generated), base64.StdEncoding.EncodeToString(frame))
	}
	o := capturetest.ReadStream(t, []byte(text), capture.Options{})
	if len(o.Samples) != 2 {
		t.Fatalf("got %d samples and error %v", len(o.Samples), o.Err)
	}
	for i, s := range o.Samples {
		if pcs, end := capturetest.Walk(s); !slices.Equal(pcs, []uint64{code + 10, code + 5}) {
			t.Errorf("sample %d has the frames %#x (%v)", i, pcs, end)
		}
	}
}
