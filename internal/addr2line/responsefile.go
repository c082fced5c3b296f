package addr2line

import (
	"bytes"
	"fmt"
	"os"
	"strings"
)

// maxResponseFiles is GNU's limit, and ends a file that names itself.
const maxResponseFiles = 2000

// ExpandArguments replaces each @FILE with the arguments in that file, which may
// name further files. As in GNU's tools, one that cannot be read is left as it is.
func ExpandArguments(args []string) ([]string, error) {
	var e expansion
	err := e.add(args)
	return e.args, err
}

type expansion struct {
	args  []string
	files int // how many have been read
}

func (e *expansion) add(args []string) error {
	for _, arg := range args {
		path, isFile := strings.CutPrefix(arg, "@")
		if !isFile {
			e.args = append(e.args, arg)
			continue
		}
		if err := e.addFile(path); err != nil {
			return err
		}
	}
	return nil
}

func (e *expansion) addFile(path string) error {
	// A device or a pipe might never end.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("@%s: not a regular file", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		e.args = append(e.args, "@"+path)
		return nil
	}
	e.files++
	if e.files > maxResponseFiles {
		return fmt.Errorf("@%s: the files of arguments exceed the limit of %d; does one name itself?", path, maxResponseFiles)
	}
	return e.add(splitArguments(bytes.TrimPrefix(text, []byte("\ufeff"))))
}

// splitArguments splits text at white space, as libiberty's buildargv does. Single
// or double quotes hold white space, and a backslash escapes any byte.
func splitArguments(text []byte) (args []string) {
	var arg []byte
	var quote byte // the one that is open, or 0
	var inArgument, escaped bool
	for _, c := range text {
		isSeparator := quote == 0 && !escaped && strings.IndexByte(" \t\n\v\f\r", c) >= 0
		switch {
		case isSeparator:
			if inArgument {
				args = append(args, string(arg))
			}
			arg = arg[:0]
		case escaped:
			arg = append(arg, c)
			escaped = false
		case c == '\\':
			escaped = true
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			arg = append(arg, c)
		}
		inArgument = !isSeparator
	}
	if inArgument {
		args = append(args, string(arg))
	}
	return args
}
