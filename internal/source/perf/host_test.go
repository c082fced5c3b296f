package perf

import (
	"testing"

	"example.com/unspool/internal/source/perf/perfdata"
)

func TestWhichInodeIsTheRecordedOne(t *testing.T) {
	type inode = perfdata.Inode
	here := inode{Major: 8, Minor: 1, Number: 100, Generation: 7}
	for _, c := range []struct {
		name     string
		virtual  bool
		recorded inode
		want     bool
	}{
		{name: "the same", recorded: here, want: true},
		{name: "its number was reused", recorded: inode{Major: 8, Minor: 1, Number: 100, Generation: 6}},
		{name: "the device has another number since a reboot", recorded: inode{Major: 8, Minor: 17, Number: 100, Generation: 7}, want: true},
		{name: "no generation, and another device", recorded: inode{Major: 8, Minor: 17, Number: 100}},
		{name: "a layer of overlayfs", virtual: true, recorded: inode{Major: 9, Number: 1<<62 | 100}, want: true},
	} {
		if got := (fileStatus{inode: here, virtualDevice: c.virtual}).isInode(c.recorded); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
