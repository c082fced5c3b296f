package sampler

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
)

func TestRefusalGivesCauseAndRemedy(t *testing.T) {
	defer func(path string) { paranoidPath = path }(paranoidPath)
	paranoidPath = filepath.Join(t.TempDir(), "paranoid")
	if err := explainRefusal(unix.ENOSYS); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("without the setting: %v", err)
	}
	for setting, want := range map[string]string{"3\n": "sysctl kernel.perf_event_paranoid=2", "2\n": "seccomp"} {
		if err := os.WriteFile(paranoidPath, []byte(setting), 0o666); err != nil {
			t.Fatal(err)
		}
		if err := explainRefusal(unix.EACCES); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), want) {
			t.Errorf("at %q: %v", setting, err)
		}
	}
}

func TestCPUList(t *testing.T) {
	if got, err := parseCPUList("0-2,8"); err != nil || !slices.Equal(got, []int{0, 1, 2, 8}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestFrequencyOutOfRangeIsRefused(t *testing.T) {
	for _, frequency := range []int{-1, maxFrequency + 1} {
		if _, err := samplingAttr(&source.Options{Frequency: frequency}); err == nil {
			t.Errorf("%d is taken", frequency)
		}
	}
}

func TestRecordThatWrapsIsJoined(t *testing.T) {
	record := "\x09\x00\x00\x00\x00\x00\x18\x00" + "01234567" + "89abcdef" // its size is 24
	r := &ring{control: &unix.PerfEventMmapPage{Data_tail: 48, Data_head: 72}, data: []byte(record[16:] + "........" + record[:16])}
	var got []string
	r.drain(func(b []byte) { got = append(got, string(b)) })
	if !slices.Equal(got, []string{record}) || r.control.Data_tail != 72 {
		t.Errorf("got %q, and the tail is at %d", got, r.control.Data_tail)
	}
}

func TestRecordsWaitUntilNothingCanPrecedeThem(t *testing.T) {
	d := &drainer{}
	for _, time := range []uint64{30, 10, 50, 20} {
		d.add(perfdata.Decoded{Record: &perfdata.Comm{}, Time: time}, 0)
	}
	times := func(batch []waitingRecord) (all []uint64) {
		for _, r := range batch {
			all = append(all, r.Time)
		}
		return all
	}
	first := times(d.drain(40))
	d.add(perfdata.Decoded{Record: &perfdata.Comm{}, Time: 45}, 1)
	if second := times(d.drain(60)); !slices.Equal(first, []uint64{10, 20, 30}) || !slices.Equal(second, []uint64{45, 50}) {
		t.Errorf("got %v and then %v", first, second)
	}
}

func TestThreadWithTwoCountersIsCountedOnce(t *testing.T) {
	d := &drainer{rings: []*ring{{cpu: 0}, {cpu: 1}}, counterOf: map[threadOnCPU]uint64{}}
	sample := func(counter uint64, cpu int) {
		d.add(perfdata.Decoded{Record: &perfdata.Sample{TID: 7}, ID: counter}, cpu)
	}
	sample(1, 0)
	sample(2, 0) // dropped
	sample(3, 1)
	sample(1, 0)
	d.add(perfdata.Decoded{Record: &perfdata.Exit{TID: 7}}, 0)
	sample(2, 0) // another thread, with the same ID
	var kept []uint64
	for _, r := range d.waiting {
		kept = append(kept, r.ID)
	}
	if want := []uint64{1, 3, 1, 0, 2}; !slices.Equal(kept, want) {
		t.Errorf("got %v, want %v", kept, want)
	}
}
