package capture

import (
	"context"
	"fmt"

	"example.com/unspool/internal/source/live"
	"example.com/unspool/module"
)

// Process stops pid, copies its threads and resumes it before returning, also
// on an error or when ctx ends. The main thread comes first. The process takes
// every signal that it would have taken, but as under a debugger, a few system
// calls such as epoll_wait fail with EINTR.
//
// The process is stopped for as long as copying takes. If a stack turns out to
// continue in other memory, as a goroutine's or an interrupted one does, it is
// stopped a second time, and unwound with the tables that are now loaded.
//
// Files are found through the process's own mount namespace, deleted ones too,
// and generated code is named from its perf map. An error that wraps
// [fs.ErrPermission] names the permission that is missing. If pid is a child of
// the caller, the kernel reports the stop to a Wait that is in progress.
//
// Off Linux it returns [errors.ErrUnsupported]. A process cannot stop itself: see [Self].
func Process(ctx context.Context, pid int, store *module.Store, opts *Options) (*Reader, error) {
	in := newInput(processName(pid), store, opts)
	if err := in.OpenExecutable(); err != nil {
		return nil, in.Named(err)
	}
	src, err := live.Copy(ctx, in, pid)
	if err != nil {
		return nil, in.Named(err)
	}
	return newReader(in, Live, src), nil
}

// SpaceOf returns the address space of a running process as it is now, without
// stopping or tracing it. It is for a profiler that gets registers and stacks in
// another way. Call it again once the process has mapped more code.
//
// As with [Process], and unlike [module.Store.ReadMaps], the Space has the vDSO,
// files are found through the process's own mount namespace, deleted ones too, and
// generated code is named from its perf map. The files are opened before SpaceOf
// returns, so the Space stays usable after the process has exited.
//
// It needs permission to read /proc/PID/maps. Without permission to trace the
// process too, the files' build IDs cannot be checked, and opts.Warn is told so.
// The other options that apply are Root and Executable.
//
// If there is no such process, the error wraps [fs.ErrNotExist]. Off Linux it wraps
// [errors.ErrUnsupported].
func SpaceOf(pid int, store *module.Store, opts *Options) (*module.Space, error) {
	in := newInput(processName(pid), store, opts)
	if err := in.OpenExecutable(); err != nil {
		return nil, in.Named(err)
	}
	space, err := live.SpaceOf(in, pid)
	if err != nil {
		return nil, in.Named(err)
	}
	in.Finish()
	return space, nil
}

func processName(pid int) string { return fmt.Sprintf("process %d", pid) }

// Self returns the address space of the calling process as it is now, in which to
// symbolize its own addresses, such as those from runtime.Callers or from C.
// Off Linux it returns [errors.ErrUnsupported].
func Self(store *module.Store) (*module.Space, error) {
	in := newInput("this process", store, nil)
	space, err := live.OwnSpace(in)
	if err != nil {
		return nil, in.Named(err)
	}
	return space, nil
}
