package record

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"example.com/unspool/internal/source/procmaps"
)

// readProcMaps returns the mappings of a process that are files or the vDSO.
func readProcMaps(pid int) (mappings []Mapping, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, err
	}
	for row, err := range procmaps.Rows(bytes.NewReader(text)) {
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(row.Path, "/") || row.Path == VDSO {
			mappings = append(mappings, Mapping{Word(row.Start), Word(row.End), Word(row.Offset), row.Perms, row.Path})
		}
	}
	return mappings, nil
}
