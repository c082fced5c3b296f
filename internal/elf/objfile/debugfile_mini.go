package objfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"example.com/unspool/internal/compress/xz"
)

// unpackMini reads MiniDebugInfo ("Debugging information in a special section"
// in gdb's manual).
func unpackMini(o *OpenModule) (*ELF, error) {
	packed, err := o.Main.Section(".gnu_debugdata")
	if packed == nil {
		return nil, err
	}
	name, limit := o.Main.Path+"(.gnu_debugdata)", inflateLimit(len(packed))
	data, err := io.ReadAll(io.LimitReader(xz.NewReader(bufio.NewReader(bytes.NewReader(packed)), maxWindow), int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if uint64(len(data)) > limit {
		return nil, fmt.Errorf("%s: decompresses past the limit of %d bytes", name, limit)
	}
	o.Charge(int64(cap(data)))
	return Parse(name, data)
}
