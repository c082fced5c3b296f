package core

import (
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/module"
)

// withGeneratedCode returns space with all that the process said of the code that
// it generated.
func withGeneratedCode(in *source.Input, core *corefile.File, space *module.Space) *module.Space {
	// A core has the ID by which the process knew itself, as the map's name does. A
	// map beside the core was put there for it, while /tmp may have a later process's.
	name := jit.PerfMapName(core.PID)
	t := jit.Target{
		Space:      space,
		Memory:     core,
		PerfMap:    []jit.Place{jit.Beside(in, name), {Root: in.Options.Root, Path: "/tmp/" + name}},
		Root:       in.Options.Root,
		LookBeside: true,
	}
	for _, f := range core.Files {
		t.Files = append(t.Files, f.Path)
	}
	return jit.ReadCode(in, t).Over(space)
}
