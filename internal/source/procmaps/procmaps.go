// Package procmaps parses the format of /proc/PID/maps, from the kernel or from
// a saved copy. Each line is one mapping, as proc_pid_maps(5) describes:
//
//	START-END                 PERMS OFFSET   DEVICE INODE PATH
//	55d0c8a02000-55d0c8a07000 r-xp  00002000 08:01  13107 /usr/bin/cat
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
	Major, Minor       uint32 // the device; zero if it does not parse
	Inode              uint64
	Path               string // without " (deleted)"
	Deleted            bool   // the file at Path, if there is one, is another
}

// Executable reports whether the mapping may hold running code.
func (r *Row) Executable() bool { return strings.Contains(r.Perms, "x") }

// pseudoPaths are how the names of mappings without a file begin. The kernel uses
// labels such as [heap], and paths on file systems that are mounted nowhere.
var pseudoPaths = []string{"[", "//anon", "/anon_hugepage", "anon_inode:", "/memfd:", "/dev/zero", "/SYSV"}

// IsFile reports whether the recorded name of a mapping is a path that a file
// may be found at.
func IsFile(name string) bool {
	for _, prefix := range pseudoPaths {
		if strings.HasPrefix(name, prefix) {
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
				// A copy may have been cut off. But if that left nothing, it is
				// likelier to be some other kind of file.
				cutOff := line.Unfinished && line.Number > 1
				if !cutOff {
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

// parse decodes one line, and reports whether it is well formed.
func parse(line []byte) (row Row, ok bool) {
	addresses, rest := textio.Field(line)
	perms, rest := textio.Field(rest)
	offset, rest := textio.Field(rest)
	device, rest := textio.Field(rest)
	inode, path := textio.Field(rest)

	start, end, _ := bytes.Cut(addresses, []byte("-"))
	var okStart, okEnd, okOffset bool
	var inodeErr error
	row.Start, okStart = textio.ParseHex(start)
	row.End, okEnd = textio.ParseHex(end)
	row.Perms = strings.ToLower(string(perms))
	row.Offset, okOffset = textio.ParseHex(offset)
	row.Major, row.Minor = parseDevice(device)
	row.Inode, inodeErr = strconv.ParseUint(string(inode), 10, 64)
	row.Path, row.Deleted = strings.CutSuffix(string(path), " (deleted)")
	// A newline is the one character of a path that the kernel escapes.
	row.Path = strings.ReplaceAll(row.Path, `\012`, "\n")

	validRange := okStart && okEnd && row.Start <= row.End
	validPerms := strings.Trim(row.Perms, "rwxps-") == ""
	return row, validRange && validPerms && okOffset && inodeErr == nil
}

func parseDevice(device []byte) (major, minor uint32) {
	first, second, _ := bytes.Cut(device, []byte(":"))
	high, _ := textio.ParseHex(first)
	low, _ := textio.ParseHex(second)
	return uint32(high), uint32(low)
}
