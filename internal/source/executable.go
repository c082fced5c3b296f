package source

import (
	"fmt"
	"path"
	"path/filepath"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/module"
)

// executable is what is known of Options.Executable.
type executable struct {
	path             string // absolute; empty if none was given
	buildID          module.BuildID
	mainProgram      string // see SetMainProgram
	used             bool   // it has been offered for some mapping
	warnedOfMismatch bool
}

// OpenExecutable opens Options.Executable, if there is one, and must come before
// any call of Ref. A mistake there is the user's, and so is an error, which no
// other missing file is. So is one in the other options.
func (in *Input) OpenExecutable() error {
	if err := in.checkOptions(); err != nil {
		return err
	}
	if in.Options.Executable == "" {
		return nil
	}
	in.exe.path = Absolute(in.Options.Executable)
	id, err := BuildIDOf(in.Module(objfile.Ref{Path: in.exe.path}))
	if err != nil {
		return fmt.Errorf("the executable: %w", err)
	}
	in.exe.buildID = module.BuildID(id)
	return nil
}

// HasExecutable reports whether the user gave Options.Executable.
func (in *Input) HasExecutable() bool { return in.exe.path != "" }

// ExecutableBuildID returns the build ID of Options.Executable, or "".
func (in *Input) ExecutableBuildID() module.BuildID { return in.exe.buildID }

// SetMainProgram gives the recorded path of the main program, for a capture that
// tells which that is. Options.Executable then stands for it, whatever its name.
func (in *Input) SetMainProgram(recorded string) { in.exe.mainProgram = recorded }

// IsExecutable reports whether Options.Executable stands for a recorded file.
func (in *Input) IsExecutable(recorded string, id module.BuildID) bool {
	exe := &in.exe
	switch {
	case exe.path == "":
		return false
	case id != "" && id == exe.buildID:
		return true
	case exe.mainProgram != "":
		return recorded == exe.mainProgram
	}
	return path.Base(TrimDeleted(recorded)) == filepath.Base(exe.path)
}

// useExecutable makes Options.Executable the first place that ref looks in. If it
// has the wrong build ID the search will pass over it in silence, so say that now.
func (in *Input) useExecutable(ref *objfile.Ref) {
	exe := &in.exe
	exe.used = true
	ref.First = []string{exe.path}

	mayMismatch := ref.BuildID != "" && ref.BuildID != string(exe.buildID)
	if !mayMismatch || exe.warnedOfMismatch {
		return
	}
	if _, err := BuildIDOf(in.Module(objfile.Ref{Path: exe.path, BuildID: ref.BuildID})); err != nil {
		exe.warnedOfMismatch = true
		in.Warnf("the executable is not the one that ran, and is not used: %w", err)
	}
}

func (in *Input) warnOfUnusedExecutable() {
	if in.HasExecutable() && !in.exe.used {
		in.Warnf("the executable %s is not used: no mapping has its build ID or its file name", in.Options.Executable)
	}
}
