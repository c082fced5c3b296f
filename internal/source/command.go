package source

import "strings"

// MaxCommandBytes is how much is kept of a command line.
const MaxCommandBytes = 16 << 10

// SplitCommand returns the arguments in the text of /proc/PID/cmdline, where a NUL ends
// each. If there are more than MaxCommandBytes of them, the last is "...".
func SplitCommand(cmdline []byte) []string {
	text := string(cmdline[:min(len(cmdline), MaxCommandBytes)])
	// A program that has written a title over its arguments pads it with NULs.
	if strings.HasSuffix(text, "\x00\x00\x00\x00") {
		text = strings.TrimRight(text, "\x00")
	} else if len(cmdline) > MaxCommandBytes {
		text = strings.TrimSuffix(text, "\x00") + "\x00..."
	}
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}
