package module

import (
	"context"

	"example.com/unspool/internal/elf/objfile"
)

// Fetch asks f for whichever of the executable, debug file and dwz file are
// missing. No other call of a Module waits on the network. Later lookups see the result.
func (m *Module) Fetch(ctx context.Context, f Fetcher) error {
	ctx = objfile.WithModulePath(ctx, m.handle.Ref().Path)
	return m.handle.Fetch(func(id string, executable bool) (string, error) {
		if executable {
			return f.Fetch(ctx, BuildID(id), Executable)
		}
		return f.Fetch(ctx, BuildID(id), DebugInfo)
	})
}

// Artifact is a kind of file kept under a build ID.
type Artifact string

// The artifacts, by their names in the debuginfod protocol.
const (
	Executable Artifact = "executable"
	DebugInfo  Artifact = "debuginfo"
)

// A Fetcher puts a file on local disk, or returns fs.ErrNotExist.
type Fetcher interface {
	Fetch(ctx context.Context, id BuildID, a Artifact) (path string, err error)
}
