// Package procmaps parses the format of /proc/PID/maps.
package procmaps

import (
	"bytes"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"example.com/unspool/internal/base/textio"
)

// A Row is one mapping.
type Row struct {
	Start, End, Offset uint64
	Perms              string // such as "r-xp"
	Inode              uint64
	Path               string // without " (deleted)"
	Deleted            bool
}

// Executable reports whether the mapping may hold running code.
func (r *Row) Executable() bool { return strings.Contains(r.Perms, "x") }

// IsFile reports whether the recorded name of a mapping is a path that a file
// may be found at. The kernel also uses labels, and paths on file systems that
// are mounted nowhere.
func IsFile(name string) bool {
	for _, label := range []string{"[", "//anon", "/anon_hugepage", "anon_inode:", "/memfd:", "/dev/zero", "/SYSV"} {
		if strings.HasPrefix(name, label) {
			return false
		}
	}
	return name != ""
}

// Rows yields the mappings of r. An error ends the sequence. A last line that
// is unfinished and does not parse is dropped.
func Rows(r io.Reader) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for line, err := range textio.Lines(r, textio.MaxLine) {
			if err != nil {
				yield(Row{}, err)
				return
			}
			row, ok := parse(line.Text)
			if !ok {
				if !line.Unfinished || line.Number == 1 {
					yield(Row{}, fmt.Errorf("line %d: want START-END PERMS OFFSET DEVICE INODE [PATH], found %.60q", line.Number, line.Text))
				}
				return
			}
			if !yield(row, nil) {
				return
			}
		}
	}
}

func parse(line []byte) (row Row, ok bool) {
	var fields [5][]byte
	for i := range fields {
		fields[i], line = textio.Field(line)
	}
	start, end, _ := bytes.Cut(fields[0], []byte("-"))
	var okStart, okEnd, okOffset bool
	row.Start, okStart = textio.ParseHex(start)
	row.End, okEnd = textio.ParseHex(end)
	row.Perms = strings.ToLower(string(fields[1]))
	row.Offset, okOffset = textio.ParseHex(fields[2])
	inode, err := strconv.ParseUint(string(fields[4]), 10, 64)
	row.Inode = inode
	row.Path, row.Deleted = strings.CutSuffix(string(line), " (deleted)")
	row.Path = strings.ReplaceAll(row.Path, `\012`, "\n") // the kernel's one escape
	return row, okStart && okEnd && okOffset && err == nil && row.Start <= row.End && strings.Trim(row.Perms, "rwxps-") == ""
}
