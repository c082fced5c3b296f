package symbol

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"example.com/unspool/internal/elf/elfdwarf"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/tables/gsym"
	"example.com/unspool/internal/tables/index"
	"example.com/unspool/module"
)

// IndexOptions configures [WriteIndex] and [SaveIndex]. Nil is the zero value.
type IndexOptions struct {
	// GSYM asks for LLVM's format, version 1, in place of an index. It has no columns,
	// discriminators or start lines, and cannot convert offsets in the file.
	GSYM bool
	// Warn is told if the index will lack names or lines, because the module has no
	// debug information, or some of it is missing or damaged.
	Warn func(error)
}

// WriteIndex writes an index of m: all that a Symbolizer can say of its addresses,
// in a form that needs no parsing. The same files always give the same bytes. It
// reads the files themselves, and never another index.
//
// A Module whose path is that of an index gives the same answers as m, to process
// addresses and file offsets too. A Store also finds indexes by build ID: see
// [module.Options.IndexDirs].
func WriteIndex(ctx context.Context, w io.Writer, m *module.Module, opts *IndexOptions) error {
	data, err := buildIndex(ctx, m, opts)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// SaveIndex is WriteIndex to a file, which it replaces whole or not at all, also if
// others are saving or reading it. It makes the file's directory if need be.
// [module.IndexPath] gives the path at which a Store will find the index.
func SaveIndex(ctx context.Context, path string, m *module.Module, opts *IndexOptions) error {
	if path == "" {
		return errors.New("symbol: the index has no path to be saved at")
	}
	data, err := buildIndex(ctx, m, opts)
	if err != nil {
		return err
	}
	if err := replaceFile(path, data); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// replaceFile does not use os.CreateTemp, whose files only their owner may read.
func replaceFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	temp := filepath.Join(dir, fmt.Sprintf(".unspool-%016x.tmp", rand.Uint64()))
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = cmp.Or(err, f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

func buildIndex(ctx context.Context, m *module.Module, opts *IndexOptions) (data []byte, err error) {
	if m == nil {
		return nil, errors.New("symbol: there is no module to index")
	}
	opts = cmp.Or(opts, &IndexOptions{})
	var shortfall error
	err = bridge.HandleOf(m).Use(func(o *objfile.OpenModule) error {
		switch {
		case o.Main.Type == elf.ET_REL:
			return elfdwarf.ErrNotLinked(o.Main)
		case o.Main.Type == elf.ET_CORE:
			return fmt.Errorf("%s: it is a core, and not a program or a library", o.Main.Path)
		case o.Main.IsSaved:
			return fmt.Errorf("%s: it is an index or a GSYM file already", o.Main.Path)
		}
		w := newWalk(o)
		encode := w.encodeIndex
		if opts.GSYM {
			encode = w.encodeGSYM
		}
		data, err = encode(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", o.Main.Path, err)
		}
		shortfall = w.shortfall()
		return nil
	})
	if err != nil {
		return nil, err
	}
	if shortfall != nil && opts.Warn != nil {
		opts.Warn(shortfall)
	}
	return data, nil
}

// shortfall says why the index knows less than it might, or returns nil.
func (w *walk) shortfall() error {
	switch {
	case w.problem != nil:
		return fmt.Errorf("%w; the index is incomplete", w.problem)
	case w.dwarf == nil && w.goTable == nil:
		return fmt.Errorf("%s: it has no debug information, so its index has no lines", w.module.Main.Path)
	}
	return nil
}

func (w *walk) encodeIndex(ctx context.Context) ([]byte, error) {
	var b index.Builder
	if err := w.ranges(ctx, false, b.Add); err != nil {
		return nil, err
	}
	err := w.ranges(ctx, true, func(start, end uint64, frames []index.Frame) {
		if frames[0].Function == nil {
			return
		}
		if w.symbols != nil {
			frames[0].File = w.symbols.SourceFile(start)
		}
		b.AddSymbol(start, end, frames[0])
	})
	if err != nil {
		return nil, err
	}
	w.addresses(b.AddAddress)
	m := w.module.Main.Describe()
	m.Sources |= w.sources()
	return b.Encode(&m)
}

func (w *walk) encodeGSYM(ctx context.Context) ([]byte, error) {
	b := gsym.NewBuilder()
	if err := w.ranges(ctx, false, b.Add); err != nil {
		return nil, err
	}
	m := w.module.Main.Describe()
	return b.Encode(&m)
}
