package perf

import (
	"fmt"
	"testing"

	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/perf/perfdata"
)

func TestMappingLimit(t *testing.T) {
	var p replay
	proc := p.tasks.thread(7, 7).process
	proc.mappingCount = maxMappings - 1
	proc.perfMap.names = jit.NewPerfMap()
	for i, want := range []string{"<nil>", "process 7 has more than the limit of 4194304 mappings"} {
		p.mmap(proc, &perfdata.Mmap{Start: uint64(i+1) << 20, Len: 1, Exec: true})
		if fmt.Sprint(p.tasks.limitErr) != want {
			t.Errorf("got %v, want %s", p.tasks.limitErr, want)
		}
	}
}
