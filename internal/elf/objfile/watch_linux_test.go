package objfile

import (
	"errors"
	"os"
	"testing"
)

func TestRewriteDuringAUseIsSeenWithoutStat(t *testing.T) {
	data := append(buildELF(nil, buildIDNote(ourID)), make([]byte, maxCopiedIfRecent)...)
	path := writeFile(t, t.TempDir(), "prog", data)
	err := newTestStore(t).Handle(Ref{Path: path}).Use(func(o *OpenModule) error {
		o.nextStat.Store(1 << 62)
		data[len(data)/2]++ // the fingerprint does not have this byte
		return os.WriteFile(path, data, 0o666)
	})
	if !errors.Is(err, ErrChanged) {
		t.Errorf("got %v, want ErrChanged", err)
	}
}
