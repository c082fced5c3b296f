package snapshot

import (
	"io"
	"path"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/module"
)

// guessMainProgram decides what Options.Executable stands for when neither its
// build ID nor its name is in the snapshot: the first process's first file that is
// not a library, unless the snapshot turns out to hold other programs too.
func guessMainProgram(in *source.Input, first *snapfile.Object) {
	if mapsExecutable(in, first) {
		return
	}
	program := firstProgram(first)
	if in.Whole != nil { // a stream cannot be read twice
		ahead := snapfile.NewDecoder(io.NewSectionReader(in.Whole, 0, in.Size))
		for {
			o, err := ahead.Next()
			if err != nil {
				break // the reader will meet it too
			}
			other := firstProgram(o)
			isAnotherProgram := other != "" && other != program
			if isAnotherProgram || mapsExecutable(in, o) {
				return
			}
		}
	}
	in.SetMainProgram(program)
}

// mapsExecutable reports whether a process has a file with the build ID or the
// name of Options.Executable.
func mapsExecutable(in *source.Input, process *snapfile.Object) bool {
	for _, m := range process.Mappings {
		if isCodeFile(m) && in.IsExecutable(recordedName(m), module.BuildID(m.BuildID)) {
			return true
		}
	}
	return false
}

// firstProgram returns a process's first file that is not a library, or "".
func firstProgram(process *snapfile.Object) string {
	for _, m := range process.Mappings {
		if isCodeFile(m) && !isLibraryName(recordedName(m)) {
			return recordedName(m)
		}
	}
	return ""
}

func isCodeFile(m snapfile.Mapping) bool { return m.Executable && procmaps.IsFile(m.Path) }

func isLibraryName(recorded string) bool {
	base := path.Base(source.TrimDeleted(recorded))
	return strings.HasSuffix(base, ".so") || strings.Contains(base, ".so.")
}
