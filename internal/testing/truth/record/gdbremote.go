package record

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// A gdbClient speaks as much of the GDB remote serial protocol as qemu needs:
// acknowledged packets over a reliable stream, without run-length encoding.
type gdbClient struct {
	conn   io.ReadWriteCloser
	reader *bufio.Reader
}

func newGDBClient(conn io.ReadWriteCloser) *gdbClient {
	return &gdbClient{conn, bufio.NewReader(conn)}
}

// request sends one packet and returns the reply. The acknowledgement of each
// reply travels with the next request, which saves a write on every step; the
// stub ignores the spare one before the first.
func (c *gdbClient) request(format string, args ...any) (string, error) {
	packet := fmt.Sprintf(format, args...)
	var checksum byte
	for _, b := range []byte(packet) {
		checksum += b
	}
	if _, err := fmt.Fprintf(c.conn, "+$%s#%02x", packet, checksum); err != nil {
		return "", fmt.Errorf("gdb stub: %w", err)
	}
	framed, err := c.reader.ReadString('#')
	if err == nil {
		_, err = c.reader.Discard(2) // the checksum
	}
	if err != nil {
		return "", fmt.Errorf("gdb stub: %w", err)
	}
	_, reply, _ := strings.Cut(strings.TrimSuffix(framed, "#"), "$")
	if reply == "" || reply[0] == 'E' {
		return "", fmt.Errorf("gdb stub: %q answered %q", packet, reply)
	}
	return reply, nil
}

// gdbSignals maps the standard Linux signal numbers to the protocol's own.
var gdbSignals = []int{
	0, 1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15,
	143, 20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27, 28, 23, 32, 12,
}
