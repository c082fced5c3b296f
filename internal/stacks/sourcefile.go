package stacks

import (
	"io"
	"strings"

	"example.com/unspool/internal/elf/objfile"
)

const (
	// maxSourceBytes is how much is read of one file. SQLite's single file has 9 MB.
	maxSourceBytes = 16 << 20
	// maxSourceLine is how much is kept of one line.
	maxSourceLine = 500
	// maxContext bounds the lines on each side of a frame's.
	maxContext = 1000
	// maxSourceCache bounds the bytes that are kept from one frame to the next.
	maxSourceCache = 64 << 20
	stringSize     = 16
)

// SourceFiles reads the lines around frames. The paths come from debug information,
// which may be as untrusted as the capture.
type SourceFiles struct {
	Context int    // how many lines on each side
	Root    string // as in capture.Options
	Confine bool

	files map[string][]string // each one's lines; nil if it cannot be read
	size  int
}

// around returns the lines around one of a file, and the number of the first.
func (s *SourceFiles) around(path string, line int) (lines []string, first int) {
	if path == "" || line <= 0 {
		return nil, 0
	}
	all, known := s.files[path]
	if !known {
		if s.files == nil || s.size > maxSourceCache {
			s.files, s.size = map[string][]string{}, 0
		}
		text := s.read(path)
		all = splitLines(text)
		s.files[path] = all
		s.size += len(path) + len(text) + stringSize*len(all)
	}
	if line > len(all) {
		return nil, 0
	}
	context := min(s.Context, maxContext)
	first = max(1, line-context)
	last := min(len(all), line+context)
	return all[first-1 : last : last], first
}

// read returns the text of a file, or "". One under the root comes before the host's.
func (s *SourceFiles) read(path string) string {
	if s.Root != "" {
		if text, ok := readRegular(s.Root, path); ok {
			return text
		}
	}
	if s.Confine {
		return ""
	}
	text, _ := readRegular("", path)
	return text
}

func readRegular(root, path string) (text string, ok bool) {
	f, err := objfile.OpenIn(root, path)
	if err != nil {
		return "", false
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return "", false
	}
	// The files in /proc count as regular too, and reading one may block or take what it
	// holds. Their size is zero.
	var b strings.Builder
	_, err = io.CopyN(&b, f, min(info.Size(), maxSourceBytes))
	return b.String(), err == nil
}

// splitLines ends a line where compilers do: at LF, CRLF or CR.
func splitLines(text string) (lines []string) {
	const maxLines = 1 << 20
	text = strings.TrimPrefix(text, "\ufeff")
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if len(line) > maxSourceLine {
			line = line[:maxSourceLine] + "..."
		}
		lines = append(lines, line)
		if len(lines) == maxLines {
			break
		}
	}
	return lines
}
