package objfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"example.com/unspool/internal/compress/xz"
)

var lazyMini = NewLazy(unpackMini)

// Mini returns the ELF file inside .gnu_debugdata, or nil.
func (o *OpenModule) Mini() (*ELF, error) { return lazyMini.Get(o) }

// unpackMini reads MiniDebugInfo ("Debugging information in a special section"
// in gdb's manual).
func unpackMini(o *OpenModule) (*ELF, error) {
	packed, err := o.Main.Section(".gnu_debugdata")
	if packed == nil {
		return nil, err
	}
	name := o.Main.Path + "(.gnu_debugdata)"
	limit := inflateLimit(len(packed))
	unpacked := xz.NewReader(bufio.NewReader(bytes.NewReader(packed)), maxWindow)
	// One byte more tells a file that is over the limit from one that just fits.
	data, err := io.ReadAll(io.LimitReader(unpacked, int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if uint64(len(data)) > limit {
		return nil, fmt.Errorf("%s: decompresses past the limit of %d bytes", name, limit)
	}
	o.Charge(int64(cap(data)))
	f, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	if err := f.alignWith(o.Main); err != nil {
		return nil, err
	}
	return f, nil
}
