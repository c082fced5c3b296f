package truth

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/testing/truth/record"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A Score counts samples. A stack is exact if it is the true one, and truncated
// if it is a proper prefix that does not claim to be complete. Any other is wrong.
type Score struct {
	Exact, Truncated, Wrong int
	// Unproven counts the exact stacks that did not end as complete.
	Unproven int
	Misses   []Miss
}

// A Miss is a sample that was not unwound exactly.
type Miss struct {
	TID   int
	Wrong bool
	// The last frame that was right, and so the one that the unwinder could not
	// get past.
	File   string
	Offset uint64
}

// Total returns the number of samples.
func (s *Score) Total() int { return s.Exact + s.Truncated + s.Wrong }

// Percent returns n as a share of Total.
func (s *Score) Percent(n int) float64 { return 100 * float64(n) / float64(s.Total()) }

// Add adds the counts of t to s.
func (s *Score) Add(t *Score) {
	s.Exact, s.Truncated, s.Wrong, s.Unproven = s.Exact+t.Exact, s.Truncated+t.Truncated, s.Wrong+t.Wrong, s.Unproven+t.Unproven
}

// Meets reports whether s is on target for v.
func (s *Score) Meets(v Variant) bool {
	exact, wrong := v.Target()
	return s.Percent(s.Exact) >= exact && s.Percent(s.Wrong) <= wrong
}

func (s *Score) String() string {
	return fmt.Sprintf("%6d samples  exact %6.2f%%  wrong %.2f%%  (%d truncated, %d wrong, %d exact but not complete)",
		s.Total(), s.Percent(s.Exact), s.Percent(s.Wrong), s.Truncated, s.Wrong, s.Unproven)
}

// Grade unwinds each sample of r, with every file reduced to v and no debug
// files. Relative paths are found under dir. It is an error if Append and Cursor
// differ.
func Grade(r *record.Recording, dir string, v Variant) (*Score, error) {
	store := module.NewStore(&module.Options{DebugDirs: []string{}})
	defer func() { _ = store.Close() }() // nothing was written
	space, code, err := process(r, store, dir, v)
	if err != nil {
		return nil, err
	}
	var (
		score    Score
		unwinder unwind.Unwinder
		cursor   unwind.Cursor
	)
	for _, s := range r.Samples {
		t := unwind.Thread{Space: space, Stack: bytesOf(s.Memory[0]), Memory: code}
		if t.Regs, err = registers(r.Arch, s); err != nil {
			return nil, err
		}
		frames, end := unwinder.Append(nil, &t)
		var stepped []unwind.Frame
		for cursor.Reset(&unwinder, &t); cursor.Next(); {
			stepped = append(stepped, cursor.Frame())
		}
		if !slices.Equal(frames, stepped) || end.Reason != cursor.End().Reason {
			return nil, fmt.Errorf("sample %d: Append gives %v (%v), but Cursor %v (%v)", s.TID, frames, end, stepped, cursor.End())
		}
		score.judge(r, s, frames, end.Reason == unwind.Complete)
	}
	return &score, nil
}

func (s *Score) judge(r *record.Recording, sample record.Sample, frames []unwind.Frame, complete bool) {
	truth, agreed := sample.Truth, 0
	for agreed < min(len(frames), len(truth)) && frames[agreed].PC == uint64(truth[agreed]) {
		agreed++
	}
	wrong := agreed < len(frames) || agreed < len(truth) && complete
	switch {
	case wrong:
		s.Wrong++
	case agreed < len(truth):
		s.Truncated++
	default:
		if s.Exact++; !complete {
			s.Unproven++
		}
		return
	}
	last := truth[max(agreed-1, 0)]
	m, _ := r.MappingAt(last)
	s.Misses = append(s.Misses, Miss{sample.TID, wrong, m.Path, uint64(last - m.Start + m.Offset)})
}

// process returns the address space of r, and the code that no Module holds.
func process(r *record.Recording, store *module.Store, dir string, v Variant) (space *module.Space, code regions, err error) {
	code = slices.Clone(r.Memory)
	for _, m := range r.Mappings {
		if !strings.Contains(m.Perms, "x") {
			continue
		}
		mapping := module.Mapping{Start: uint64(m.Start), End: uint64(m.End), Offset: uint64(m.Offset), Name: m.Path}
		if m.Path != "" {
			image, err := imageOf(r, m, dir)
			if err == nil {
				image, err = v.Reduce(image)
			}
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", m.Path, err)
			}
			if v == NoFile {
				code = append(code, record.Region{Address: m.Start, Data: image[m.Offset:min(int(m.Offset+m.End-m.Start), len(image))]})
			} else {
				mapping.Module = store.Image(m.Path, bytes.NewReader(image), int64(len(image)))
			}
		}
		space = space.Map(mapping)
	}
	return space, code, nil
}

func imageOf(r *record.Recording, m record.Mapping, dir string) ([]byte, error) {
	switch {
	case m.Path == record.VDSO:
		image := make([]byte, m.End-m.Start)
		_, err := regions(r.Memory).ReadMemory(image, uint64(m.Start))
		return image, err
	case filepath.IsLocal(m.Path):
		return os.ReadFile(filepath.Join(dir, m.Path))
	}
	return os.ReadFile(m.Path)
}

func registers(archName string, s record.Sample) (machine.Regs, error) {
	arch, err := machine.ParseArch(archName)
	if err != nil {
		return machine.Regs{}, err
	}
	regs := machine.NewRegs(arch, uint64(s.Truth[0]), 0)
	for name, value := range s.Regs {
		if reg, ok := arch.Reg(name); ok {
			regs.Set(reg, uint64(value))
		}
	}
	return regs, nil
}

func bytesOf(r record.Region) machine.Bytes {
	return machine.Bytes{Addr: uint64(r.Address), Data: r.Data}
}

type regions []record.Region

// ReadMemory implements machine.Memory.
func (rs regions) ReadMemory(p []byte, addr uint64) (int, error) {
	for _, r := range rs {
		if b := bytesOf(r); addr-b.Addr < uint64(len(b.Data)) {
			return b.ReadMemory(p, addr)
		}
	}
	return 0, io.EOF
}
