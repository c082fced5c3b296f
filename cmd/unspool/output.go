package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// A destination is where a command's results go. A regular file is written under
// another name and renamed when it is whole.
type destination struct {
	io.Writer
	name   string   // as the user gave it
	file   *os.File // nil for a standard stream
	target string   // what file is renamed to, or "" if it is written in place
	stop   func()   // stops watching for interrupts
}

// createOutput opens the argument of -o. A new file gets the permissions perm.
func createOutput(env *environment, name string, perm fs.FileMode, inputs []fs.FileInfo) (*destination, error) {
	if name == "" || name == "-" {
		return &destination{Writer: env.stdout, name: "standard output"}, nil
	}
	o := &destination{name: name}
	existing, err := os.Stat(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, o.wrap(err)
	}
	for _, in := range inputs {
		if existing != nil && existing.Mode().IsRegular() && os.SameFile(existing, in) {
			return nil, usagef("-o %s would overwrite the input", name)
		}
	}
	// The programs and libraries of a capture are input too, but are not known yet.
	if isPlainELF(name) {
		return nil, usagef("-o %s would overwrite an ELF file", name)
	}
	if err := o.open(env, existing, perm); err != nil {
		return nil, o.wrap(err)
	}
	return o, nil
}

func (o *destination) open(env *environment, existing fs.FileInfo, perm fs.FileMode) error {
	target, descriptor, err := followLinks(o.name)
	if err != nil {
		return err
	}
	if existing == nil {
		return o.createTemp(target, perm)
	}
	if descriptor && os.SameFile(existing, statStream(env.stdout)) {
		o.Writer = env.stdout
		return nil
	}
	// For a regular file this only shows that we may write it.
	f, err := os.OpenFile(o.name, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if descriptor || !existing.Mode().IsRegular() {
		o.Writer, o.file = f, f
		return nil
	}
	_ = f.Close()
	if err := o.createTemp(target, existing.Mode().Perm()); err != nil {
		return err
	}
	_ = o.file.Chmod(existing.Mode().Perm()) // undoes the umask, where the file system can
	return nil
}

func (o *destination) createTemp(target string, perm fs.FileMode) error {
	temp := filepath.Join(filepath.Dir(target), fmt.Sprintf(".unspool-%016x.tmp", rand.Uint64()))
	stop := onInterrupt(func() { _ = os.Remove(temp) })
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		stop()
		return err
	}
	o.Writer, o.file, o.target, o.stop = f, f, target, stop
	return nil
}

// followLinks returns the path that name leads to, which need not exist, so
// that a link is written through and not replaced. It stops at a name for an
// open descriptor, which is what /dev/stdout leads to.
func followLinks(name string) (target string, descriptor bool, err error) {
	const maxLinks = 40 // as in Linux
	for range maxLinks {
		dir, base := filepath.Split(name)
		if dir, err = filepath.EvalSymlinks(dir + "."); err != nil {
			return "", false, err
		}
		name = filepath.Join(dir, base)
		if holdsDescriptors(dir) {
			return name, true, nil
		}
		link, err := os.Readlink(name)
		if err != nil {
			return name, false, nil
		}
		// Not filepath.Join: it would cancel a ".." against a link.
		name = link
		if !filepath.IsAbs(link) {
			name = dir + string(filepath.Separator) + link
		}
	}
	return "", false, errors.New("too many levels of symbolic links")
}

func holdsDescriptors(dir string) bool {
	return dir == "/dev/fd" || (strings.HasPrefix(dir, "/proc/") && filepath.Base(dir) == "fd")
}

// statStream describes a standard stream, or returns nil.
func statStream(stream any) fs.FileInfo {
	if f, ok := stream.(*os.File); ok {
		if info, err := f.Stat(); err == nil {
			return info
		}
	}
	return nil
}

func (o *destination) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	return n, o.wrap(err)
}

// wrap names the output as the user knows it, not by its temporary name.
func (o *destination) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", o.name, cause(err))
}

// cause strips the operation and path from a file system error.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// finish keeps the output if failure is nil, and otherwise leaves the target
// as it was. It returns the first error.
func (o *destination) finish(failure error) error {
	if o.file == nil {
		return failure
	}
	if o.target != "" && failure == nil {
		failure = o.wrap(o.file.Sync())
	}
	if err := o.file.Close(); failure == nil {
		failure = o.wrap(err)
	}
	if o.target == "" {
		return failure
	}
	defer o.stop()
	if failure == nil {
		failure = o.wrap(os.Rename(o.file.Name(), o.target))
	}
	if failure != nil {
		_ = os.Remove(o.file.Name())
	}
	return failure
}
