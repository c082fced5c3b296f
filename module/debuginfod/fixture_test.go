package debuginfod

import (
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/unspool/module"
)

const (
	wantedID module.BuildID = "00112233445566778899aabbccddeeff00112233"
	otherID  module.BuildID = "ffeeddccbbaa99887766554433221100ffeeddcc"
)

// TestMain keeps the caller's servers, cache and proxies away from the tests
// and the programs that they start.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "DEBUGINFOD_") || strings.HasSuffix(strings.ToLower(name), "_proxy") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

// elfFile writes a debug file or a stripped executable that takes several
// strides to download.
func elfFile(id module.BuildID, a module.Artifact) []byte {
	const headerSize, names = 64, "\x00.note.gnu.build-id\x00.text\x00.debug_info\x00.rodata\x00"
	le := binary.LittleEndian
	raw, _ := hex.DecodeString(string(id))
	note, _ := binary.Append(nil, le, []uint32{4, uint32(len(raw)), 3})
	note = append(append(note, "GNU\x00"...), raw...)

	data := make([]byte, headerSize)
	sections := []elf.Section64{{}}
	add := func(name string, kind elf.SectionType, content []byte) {
		sections = append(sections, elf.Section64{Name: uint32(strings.Index(names, name)), Type: uint32(kind), Off: uint64(len(data)), Size: uint64(len(content))})
		data = append(data, content...)
	}
	add("", elf.SHT_STRTAB, []byte(names))
	add(".note.gnu.build-id", elf.SHT_NOTE, note)
	if bulk := make([]byte, 3*strideBytes); a == module.DebugInfo {
		add(".text", elf.SHT_NOBITS, nil)
		add(".debug_info", elf.SHT_PROGBITS, bulk)
	} else {
		add(".text", elf.SHT_PROGBITS, bulk)
	}
	header := elf.Header64{Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Shoff: uint64(len(data)), Shentsize: 64, Shnum: uint16(len(sections)), Shstrndx: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	_, _ = binary.Encode(data, le, header)
	data, _ = binary.Append(data, le, sections)
	return data
}

var debugFile = elfFile(wantedID, module.DebugInfo)

// A server listens on loopback and counts its requests.
type server struct {
	url      string
	requests atomic.Int32
}

func serve(t *testing.T, handle http.HandlerFunc) *server {
	s := new(server)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		handle(w, r)
	}))
	t.Cleanup(listener.Close)
	s.url = listener.URL
	return s
}

func (s *server) wantRequests(t *testing.T, want int32) {
	t.Helper()
	if got := s.requests.Load(); got != want {
		t.Errorf("the server had %d requests, want %d", got, want)
	}
}

func sending(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
}

// stallingAfter sends the start of the debug file, if any, and then nothing.
func stallingAfter(n int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if n > 0 {
			_, _ = w.Write(debugFile[:n])
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}
}

// newClient returns a Client with an empty cache and no proxy.
func newClient(t *testing.T, servers ...*server) *Client {
	transport := new(http.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	c := &Client{CacheDir: t.TempDir(), HTTP: &http.Client{Transport: transport}}
	for _, s := range servers {
		c.URLs = append(c.URLs, s.url)
	}
	return c
}

// wantFetched fetches debugFile and returns its path.
func wantFetched(t *testing.T, c *Client) string {
	t.Helper()
	path, err := c.Fetch(t.Context(), wantedID, module.DebugInfo)
	if err != nil {
		t.Error(err)
	} else if got, _ := os.ReadFile(path); !slices.Equal(got, debugFile) {
		t.Errorf("%s has %d bytes, which are not the debug file", path, len(got))
	}
	return path
}

// wantFiles checks what lies in the subdirectories of dir.
func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got, err := fs.Glob(os.DirFS(dir), "*/*"); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s holds %q (%v), want %q", dir, got, err, want)
	}
}

func writeFile(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
