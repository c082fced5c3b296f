package demangle

import "strings"

// TrimClone removes the suffixes, such as ".isra.0" and ".cold", that
// compilers give to the copies and parts of a function.
func TrimClone(name string) string {
	// Most names have no dot, and a search forwards is many times as fast.
	if strings.IndexByte(name, '.') < 0 {
		return name
	}
	for {
		dot := strings.LastIndexByte(name, '.')
		if dot <= 0 || !isCloneWord(name[dot+1:]) {
			return name
		}
		name = name[:dot]
	}
}

// isCloneWord reports whether word, which follows a dot, is a number or one of
// the words that GCC and LLVM add.
func isCloneWord(word string) bool {
	switch word {
	case "cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq", "__part", "specialized":
		return true
	}
	return word != "" && strings.Trim(word, "0123456789") == ""
}
