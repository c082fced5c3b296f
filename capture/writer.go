package capture

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
	"example.com/unspool/unwind"
)

// A Writer writes samples in the snapshot format, which is JSON Lines.
//
// A snapshot gives the same stacks as its source, and is much smaller than a
// core: the Writer unwinds each sample once to learn what memory it needs beyond
// its stack (an alternate signal stack, a goroutine's, generated code), and keeps
// only that. It also keeps the vDSO, each file's build ID and absolute path, and
// the names that a mapping's Resolver gives the frames. It cannot keep a Stepper.
//
// A Writer is for one goroutine. It has no buffer to flush.
type Writer struct {
	w        io.Writer
	err      error // of w
	line     []byte
	follower follower

	process   processKey // what the last process object describes
	header    []byte     // that object
	resolvers bool       // whether any of its mappings has a Resolver
	files     map[*module.Module]savedFile
}

// A processKey tells without encoding them that two samples share a process object.
type processKey struct {
	arch   machine.Arch
	pid    int
	space  *module.Space
	memory *machine.Bytes
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w} }

// Write writes s, after an object for its process if that has changed. The
// Reader of s and its Store must still be open.
func (w *Writer) Write(s *Sample) error {
	if w.err != nil {
		return w.err
	}
	arch := archOf(s)
	if arch == 0 {
		return errors.New("writing a snapshot: the sample has neither registers nor an Arch")
	}
	var shared ranges
	if m, ok := s.Thread.Memory.(*copiedMemory); ok {
		shared = m.process
	}
	w.line = w.line[:0]
	key := processKey{arch, s.PID, s.Thread.Space, nil}
	if len(shared) > 0 {
		key.memory = &shared[0]
	}
	header, err := w.processObject(key, shared)
	if err != nil {
		return err
	}
	if !slices.Equal(header, w.header) {
		w.line = append(w.line, header...)
	}
	if w.line, err = snapfile.Append(w.line, w.sampleObject(s)); err != nil {
		w.process = processKey{}
		return err
	}
	w.process, w.header = key, header
	_, w.err = w.w.Write(w.line)
	return w.err
}

func archOf(s *Sample) machine.Arch {
	if arch := s.Thread.Regs.Arch(); arch != 0 {
		return arch
	}
	if s.Arch == 0 {
		for m := range s.Thread.Space.All() {
			if m.Module == nil {
				continue
			}
			if info, err := m.Module.Info(); err == nil {
				return info.Arch
			}
		}
	}
	return s.Arch
}

// processObject returns the encoded object for a process.
func (w *Writer) processObject(key processKey, shared ranges) ([]byte, error) {
	if key == w.process {
		return w.header, nil
	}
	o := snapfile.Object{IsProcess: true, Arch: key.arch, Attributes: snapfile.Attributes{PID: key.pid}, Memory: slices.Clone(shared)}
	w.process, w.resolvers = processKey{}, false
	for m := range key.space.All() {
		f := w.file(m)
		saved := snapfile.Mapping{Start: m.Start, End: m.End, Offset: m.Offset, Executable: true, Path: f.path, BuildID: f.buildID}
		if m.Name != strings.TrimSuffix(f.path, deletedSuffix) {
			saved.OriginalPath = m.Name
		}
		if size := m.End - m.Start + m.Offset; f.image != nil && m.Offset <= m.Start {
			o.Memory = append(o.Memory, machine.Bytes{Addr: m.Start - m.Offset, Data: f.image[:min(size, uint64(len(f.image)))]})
		}
		o.Mappings, w.resolvers = append(o.Mappings, saved), w.resolvers || m.Resolver != nil
	}
	o.Memory = sortRanges(o.Memory)
	return snapfile.Append(nil, &o)
}

func (w *Writer) sampleObject(s *Sample) *snapfile.Object {
	t := &s.Thread
	o := &snapfile.Object{
		Attributes: snapfile.Attributes{
			TID: s.TID, Name: s.Name, Signal: s.Signal, Time: int64(s.Time), Event: s.Event, Weight: s.Weight, PACMask: t.PACMask,
		},
		Regs:   t.Regs,
		Memory: slices.Clone(s.Ranges),
	}
	for _, f := range t.Recorded {
		o.Recorded = append(o.Recorded, snapfile.Address{PC: f.PC, Exact: f.Exact})
	}
	var frames []unwind.Frame
	copied, isCopied := t.Memory.(*copiedMemory)
	switch {
	case isCopied && s.Ranges == nil: // a Sample that was made of another's Thread
		o.Memory = slices.Clone(copied.sample)
	case !isCopied && t.Memory != nil:
		var pages []machine.Bytes
		frames, pages = w.follower.follow(*t)
		o.Memory = append(o.Memory, pages...)
	}
	if w.resolvers {
		if frames == nil {
			frames, _ = w.follower.unwind(t)
		}
		o.Symbols = resolved(t.Space, frames)
	}
	if !isCopied || !sharesBytes(copied.process.at(t.Stack.Addr), t.Stack.Data) {
		o.Memory = append(without(o.Memory, t.Stack), t.Stack)
	}
	o.Memory = sortRanges(o.Memory)
	return o
}

func sharesBytes(a, b []byte) bool { return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0] }

// resolved returns the names that Resolvers give the frames: they come from a
// JIT or a kernel that will not be there when the snapshot is read.
func resolved(space *module.Space, frames []unwind.Frame) (symbols []snapfile.Symbol) {
	seen := map[uint64]bool{}
	var locations []sourceline.Location
	for _, f := range frames {
		m, _ := space.Find(f.Addr())
		if m.Resolver == nil || seen[f.Addr()] {
			continue
		}
		seen[f.Addr()] = true
		locations, _ = m.Resolver.Resolve(locations[:0], f.Addr()) // a frame without a name is still a frame
		for _, l := range locations {
			symbols = append(symbols, snapfile.Symbol{Addr: f.Addr(), Location: l})
		}
	}
	return symbols
}

// A savedFile is what a snapshot says of a mapping's file.
type savedFile struct {
	path, buildID string
	image         []byte // if there is no file to name
}

func (w *Writer) file(m module.Mapping) savedFile {
	label := ""
	if strings.HasPrefix(m.Name, "[") {
		label = m.Name
	}
	if m.Module == nil {
		return savedFile{path: label}
	}
	f, ok := w.files[m.Module]
	if !ok {
		if w.files == nil || len(w.files) == rememberedModules {
			w.files = map[*module.Module]savedFile{}
		}
		f = describe(bridge.HandleOf(m.Module), m.Name)
		w.files[m.Module] = f
	}
	if f.path == "" {
		f.path = label
	}
	return f
}

// describe names a file so that it is found again from any folder and with no
// options, and so that no other file is taken for it.
func describe(h *objfile.Handle, name string) (f savedFile) {
	ref := h.Ref()
	err := h.Use(func(o *objfile.OpenModule) error {
		if f.buildID = o.Main.BuildID; h.IsImage() || name == vdsoName {
			f.image = slices.Clone(o.Main.Bytes())
		} else {
			f.path = lastingPath(o.Main.Path, ref.Path)
		}
		return nil
	})
	switch {
	case err == nil:
		return f
	case h.IsImage() || !procmaps.IsFile(ref.Path):
		return savedFile{buildID: ref.BuildID}
	case ref.BuildID != "":
		return savedFile{path: rooted("", ref.Path), buildID: ref.BuildID}
	}
	f = savedFile{path: rooted(ref.Root, ref.Path)}
	if _, statErr := os.Stat(f.path); statErr == nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, module.ErrMismatch) || errors.Is(err, module.ErrChanged)) {
		f.path += deletedSuffix // what is there is known to be another file
	}
	return f
}

// lastingPath prefers the recorded path to the one at which the file was found,
// which may lead through /proc, where both name the same file.
func lastingPath(found, recorded string) string {
	a, errA := os.Stat(found)
	b, errB := os.Stat(recorded)
	if errA == nil && errB == nil && os.SameFile(a, b) {
		found = recorded
	}
	return rooted("", found)
}

// rooted returns an absolute path, leaving alone one that is so on Linux.
func rooted(root, path string) string {
	if root == "" && strings.HasPrefix(path, "/") {
		return path
	}
	return absolute(filepath.Join(root, path))
}
