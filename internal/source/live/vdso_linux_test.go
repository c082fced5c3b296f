package live

import (
	"testing"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/procmaps"
)

func TestVDSOOfAProcessWhoseMemoryIsClosed(t *testing.T) {
	size := uint64(len(source.OwnVDSO()))
	if size == 0 {
		t.Skip("this process has no vDSO")
	}
	const high, low = 0x7f0000000000, 0xf7000000
	p := &process{in: source.NewInput("test", nil, nil)}
	for name, test := range map[string]struct {
		start, size uint64
		usesOurs    bool
	}{
		"like ours":           {high, size, true},
		"of another size":     {high, size + source.PageSize, false},
		"of a 32-bit process": {low, size, false},
	} {
		m := p.vdso(procmaps.Row{Start: test.start, End: test.start + test.size})
		if got := source.HasFile(m); got != test.usesOurs {
			t.Errorf("%s: has a file is %v", name, got)
		}
	}
}
