package snapfile

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"

	"example.com/unspool/machine"
)

// encoding/json is the other party in each direction.

func TestDecodesWhatEncodingJSONWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type memory struct {
		Address uint64 `json:"address"`
		Data    []byte `json:"data"`
	}
	want := []memory{{0, make([]byte, 3*bufferSize)}}
	for size := range 70 {
		want = append(want, memory{random.Uint64() >> 1, make([]byte, size)})
	}
	for _, m := range want {
		for i := range m.Data {
			if i/100%2 == 0 {
				m.Data[i] = byte(random.Uint32())
			}
		}
	}
	const name = "tab\t <é> \"\\ \u2028 😀"
	text, err := json.Marshal(map[string]any{"snapshot": 1, "arch": "arm64", "memory": want, "name": name})
	if err != nil {
		t.Fatal(err)
	}
	text = bytes.ReplaceAll(text, []byte("😀"), []byte(`\ud83d\ude00`))
	for _, r := range []io.Reader{bytes.NewReader(text), iotest.OneByteReader(bytes.NewReader(text)), iotest.DataErrReader(bytes.NewReader(text))} {
		o, err := NewDecoder(r).Next()
		if err != nil || o.Name != name || len(o.Memory) != len(want) {
			t.Fatalf("got %+v, %v", o, err)
		}
		for i, m := range o.Memory {
			if m.Addr != want[i].Address || !bytes.Equal(m.Data, want[i].Data) {
				t.Errorf("range %d differs", i)
			}
		}
	}
}

func TestAnyNameIsWrittenAsHarmlessJSON(t *testing.T) {
	const hostile = "a\x1b[2J\n\"\\\x00\u009b\u202e\U000e0001é\xff\xc3"
	line, err := Append(nil, &Object{
		IsProcess: true, Arch: machine.RISCV64, Attributes: Attributes{Name: hostile},
		Mappings: []Mapping{{Start: 1, End: 2, Path: hostile}},
	})
	var other struct{ Name string }
	if err != nil || json.Unmarshal(line, &other) != nil {
		t.Fatalf("%v: %s", err, line)
	}
	if want := string([]rune(hostile)); other.Name != want {
		t.Errorf("the name reads as %q, want %q", other.Name, want)
	}
	if strings.ContainsFunc(strings.TrimSuffix(string(line), "\n"), func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("%q could act on a terminal", line)
	}
	if o, err := NewDecoder(bytes.NewReader(line)).Next(); err != nil || o.Mappings[0].Path != hostile {
		t.Errorf("the path should keep its bytes, but got %+v, %v", o, err)
	}
}

func TestObjectThatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	megabyte := machine.Bytes{Data: make([]byte, 1<<20)}
	for want, o := range map[string]*Object{
		"limit of 1048576 in one array":  {Recorded: make([]Address, MaxElements+1)},
		"limit of 256 MiB in one object": {Memory: slices.Repeat([]machine.Bytes{megabyte}, 257)},
	} {
		if line, err := Append(nil, o); len(line) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %d bytes and %v, want %q", len(line), err, want)
		}
	}
}
