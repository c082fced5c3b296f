package record

import "debug/elf"

// guestMappings derives an emulated program's mappings from the emulator's.
// qemu places a 64-bit guest's files at their guest addresses, among its own
// and without execute permission, so this keeps the ELF files built for the
// guest machine and lays them out again from their program headers.
func guestMappings(host []Mapping, machine elf.Machine) []Mapping {
	var guest []Mapping
	seen := map[string]bool{}
	for _, m := range host {
		if seen[m.Path] {
			continue
		}
		seen[m.Path] = true
		file, err := elf.Open(m.Path)
		if err != nil {
			continue // a data file or the host's vDSO
		}
		if file.Machine == machine {
			guest = append(guest, segmentMappings(file, m.Path, m.Start)...)
		}
		_ = file.Close() // only read
	}
	return guest
}

// segmentMappings lays out a file whose lowest page is at base.
func segmentMappings(file *elf.File, path string, base Word) []Mapping {
	var mappings []Mapping
	var bias Word
	for _, p := range file.Progs {
		if p.Type != elf.PT_LOAD || p.Filesz == 0 {
			continue
		}
		if len(mappings) == 0 {
			bias = base - pageStart(Word(p.Vaddr))
		}
		mappings = append(mappings, Mapping{
			Start:  bias + pageStart(Word(p.Vaddr)),
			End:    bias + pageEnd(Word(p.Vaddr+p.Filesz)),
			Offset: pageStart(Word(p.Off)),
			Perms:  permissions(p.Flags),
			Path:   path,
		})
	}
	return mappings
}

func permissions(flags elf.ProgFlag) string {
	perms := []byte("---p")
	for i, flag := range []elf.ProgFlag{elf.PF_R, elf.PF_W, elf.PF_X} {
		if flags&flag != 0 {
			perms[i] = "rwx"[i]
		}
	}
	return string(perms)
}
