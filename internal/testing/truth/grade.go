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

// Grade unwinds each sample of r, with every file reduced to v and no debug
// files. Relative paths are found under dir. It is an error if Append and Cursor
// differ.
func Grade(r *record.Recording, dir string, v Variant) (*Score, error) {
	store := module.NewStore(&module.Options{DebugDirs: []string{}})
	defer func() { _ = store.Close() }() // nothing was written
	space, code, err := addressSpace(r, store, dir, v)
	if err != nil {
		return nil, err
	}
	var (
		score    Score
		unwinder unwind.Unwinder
		cursor   unwind.Cursor
	)
	for _, s := range r.Samples {
		regs, err := registers(r.Arch, s)
		if err != nil {
			return nil, err
		}
		// A stack with long runs of zeros is recorded in several parts.
		memory := slices.Concat(code, s.Memory[1:])
		t := unwind.Thread{Regs: regs, Space: space, Stack: bytesOf(s.Memory[0]), Memory: memory}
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

// addressSpace returns the address space of r, and the code that no Module holds.
func addressSpace(r *record.Recording, store *module.Store, dir string, v Variant) (space *module.Space, code regions, err error) {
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
				end := min(int(m.Offset+m.End-m.Start), len(image))
				code = append(code, record.Region{Address: m.Start, Data: image[m.Offset:end]})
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
