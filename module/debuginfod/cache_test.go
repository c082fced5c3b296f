package debuginfod

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/unspool/module"
)

func age(t *testing.T, path string, by time.Duration) {
	t.Helper()
	then := time.Now().Add(-by)
	if err := os.Chtimes(path, then, then); err != nil {
		t.Fatal(err)
	}
}

func TestMissesAreRemembered(t *testing.T) {
	s := serve(t, http.NotFound)
	c := newClient(t, s)
	miss := func(requests int32) {
		t.Helper()
		if _, err := c.Fetch(t.Context(), wantedID, module.DebugInfo); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("error = %v", err)
		}
		s.wantRequests(t, requests)
	}
	miss(1)
	age(t, filepath.Join(c.CacheDir, debugName), 9*time.Minute)
	miss(1)
	age(t, filepath.Join(c.CacheDir, debugName), 11*time.Minute)
	miss(2)
	miss(2)
	writeFile(t, filepath.Join(c.CacheDir, "cache_miss_s"), []byte("0\n"))
	miss(3)
}

func TestDamagedCacheEntryIsReplaced(t *testing.T) {
	for _, content := range [][]byte{debugFile[:5000], elfFile(otherID, module.DebugInfo)} {
		c := newClient(t, serve(t, sending(debugFile)))
		writeFile(t, filepath.Join(c.CacheDir, debugName), content)
		wantFetched(t, c)
	}
}

// compressedDebugFile returns debugFile with size bytes of noise, compressed, as its
// .debug_info, and the same with one bit of them wrong.
func compressedDebugFile(size int) (good, damaged []byte) {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var section bytes.Buffer
	le := binary.LittleEndian
	_ = binary.Write(&section, le, elf.Chdr64{Type: uint32(elf.COMPRESS_ZLIB), Size: uint64(size)})
	z := zlib.NewWriter(&section)
	_, _ = z.Write(noise)
	_ = z.Close()
	good = slices.Concat(debugFile, section.Bytes())
	header := good[len(debugFile)-64:] // the last section's
	le.PutUint64(header[8:], uint64(elf.SHF_COMPRESSED))
	le.PutUint64(header[24:], uint64(len(debugFile)))
	le.PutUint64(header[32:], uint64(section.Len()))
	damaged = slices.Clone(good)
	damaged[len(damaged)-100] ^= 1
	return good, damaged
}

func TestWrongChecksumDoesNotStayInTheCache(t *testing.T) {
	for _, size := range []int{1000, minNotedSize} {
		good, damaged := compressedDebugFile(size)
		c := newClient(t, serve(t, sending(good)))
		path, err := c.Fetch(t.Context(), wantedID, module.DebugInfo)
		if err != nil {
			t.Fatal(err)
		}
		// Now both the cache's copy and the server's are damaged.
		writeFile(t, path, damaged)
		again := newClient(t, serve(t, sending(damaged)))
		again.CacheDir = c.CacheDir
		if _, err := again.Fetch(t.Context(), wantedID, module.DebugInfo); err == nil || !strings.Contains(err.Error(), "checksum") {
			t.Errorf("%d bytes: error = %v", size, err)
		}
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%d bytes: the damaged file is still there (%v)", size, err)
		}
	}
}

func TestNamesStayInTheCache(t *testing.T) {
	s := serve(t, sending(debugFile))
	c := newClient(t, s)
	parent := c.CacheDir
	c.CacheDir = filepath.Join(parent, "cache")
	for _, req := range []request{
		{"../x", module.DebugInfo}, {"aa/../../bbb", module.DebugInfo}, {"", module.DebugInfo}, {"abc", module.DebugInfo},
		{"aa?b", module.DebugInfo}, {module.BuildID(strings.Repeat("ab", 65)), module.DebugInfo}, {wantedID, "../../x"},
	} {
		if _, err := c.Fetch(t.Context(), req.id, req.artifact); err == nil {
			t.Errorf("fetched %q", req.name())
		}
	}
	s.wantRequests(t, 0)
	wantFiles(t, parent)
}

func TestLinksInTheCacheLeadNowhere(t *testing.T) {
	outside := t.TempDir()
	victim := writeFile(t, filepath.Join(outside, "folder", "victim"), []byte("kept"))
	for link, target := range map[string]string{string(wantedID): filepath.Dir(victim), debugName: victim} {
		for _, handler := range []http.HandlerFunc{sending(debugFile), http.NotFound} {
			c := newClient(t, serve(t, handler))
			link := filepath.Join(c.CacheDir, link)
			if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o777), os.Symlink(target, link)); err != nil {
				t.Skip(err)
			}
			_, _ = c.Fetch(t.Context(), wantedID, module.DebugInfo)
			wantFiles(t, outside, "folder/victim")
			if got, _ := os.ReadFile(victim); string(got) != "kept" {
				t.Errorf("a link at %s was written through", link)
			}
		}
	}
}

func TestCleaning(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs access times")
	}
	const week = 7 * 24 * time.Hour
	c := newClient(t, serve(t, http.NotFound))
	for _, name := range []string{"aa/debuginfo", "aa/executable" + partialInfix + "x", "bb/source#a.c", "mine/debuginfo", debugName} {
		age(t, writeFile(t, filepath.Join(c.CacheDir, name), debugFile), 2*week)
	}
	wantFetched(t, c) // a use
	_, _ = c.Fetch(t.Context(), "cc", module.DebugInfo)
	wantFiles(t, c.CacheDir, debugName, "aa/debuginfo", "aa/executable"+partialInfix+"x", "bb/source#a.c", "cc/debuginfo", "mine/debuginfo")

	age(t, filepath.Join(c.CacheDir, "cache_clean_interval_s"), 25*time.Hour)
	_, _ = c.Fetch(t.Context(), "dd", module.DebugInfo)
	if info, err := os.Stat(filepath.Join(c.CacheDir, "cache_clean_interval_s")); err != nil || time.Since(info.ModTime()) < 24*time.Hour {
		t.Errorf("elfutils' round, which removes the sources, is no longer due (%v)", err)
	}
	wantFiles(t, c.CacheDir, debugName, "bb/source#a.c", "cc/debuginfo", "dd/debuginfo", "mine/debuginfo")

	// Our own next round is not due yet.
	age(t, filepath.Join(c.CacheDir, "cc/debuginfo"), 2*week)
	_, _ = c.Fetch(t.Context(), "ee", module.DebugInfo)
	wantFiles(t, c.CacheDir, debugName, "bb/source#a.c", "cc/debuginfo", "dd/debuginfo", "ee/debuginfo", "mine/debuginfo")
}
