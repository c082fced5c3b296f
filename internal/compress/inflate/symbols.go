package inflate

import (
	"encoding/binary"
	"unsafe"
)

// A buffer is a slice without its length. The lengths of two slices would take
// the registers that the loop below needs, which makes it a third slower.
type buffer struct{ base unsafe.Pointer }

func bufferOf(b []byte) buffer { return buffer{unsafe.Pointer(unsafe.SliceData(b))} }

func (b buffer) byteAt(i int) *byte    { return (*byte)(unsafe.Add(b.base, i)) }
func (b buffer) wordAt(i int) *[8]byte { return (*[8]byte)(unsafe.Add(b.base, i)) }
func (b buffer) load(i int) uint64     { return binary.LittleEndian.Uint64(b.wordAt(i)[:]) }

// decodeSymbols decodes until the block ends, and returns the entry that ended
// it, or until the input or the output is near its end, and returns 0. It is one
// long function so that its state stays in registers.
//
// Three checks keep it inside its buffers, whatever the tables hold. A round
// starts with inputSlack bytes to read, and loads two words at most 7 bytes
// apart. It starts with Slack bytes to write, and writes a literal and a match
// with at most 15 bytes over. And a match starts inside what has been written.
func (d *Decoder) decodeSymbols() (end entry) {
	in, out := bufferOf(d.in), bufferOf(d.out)
	bits, count, pos := d.bits, d.count, d.pos
	w := d.written
	for pos+inputSlack <= len(d.in) && w+Slack <= len(d.out) {
		bits, count, pos = refill(bits, count, pos, in.load(pos))
		e := d.tables.literal[bits&(1<<literalBits-1)]
		// Literals are the commonest symbols, and two fit in one refill.
		if e&isLiteral != 0 {
			bits, count = e.consume(bits, count)
			*out.byteAt(w) = byte(e.value())
			w++
			e = d.tables.literal[bits&(1<<literalBits-1)]
			if e&isLiteral != 0 {
				bits, count = e.consume(bits, count)
				*out.byteAt(w) = byte(e.value())
				w++
				continue
			}
			bits, count, pos = refill(bits, count, pos, in.load(pos))
		}
		// One test keeps all the rare cases out of the way of a match.
		if e&(isLink|isEnd|isInvalid) != 0 {
			if e&isLink != 0 {
				e = d.tables.literal[e.follow(bits>>literalBits)]
			}
			if e&isLiteral != 0 {
				bits, count = e.consume(bits, count)
				*out.byteAt(w) = byte(e.value())
				w++
				continue
			}
			if e&(isEnd|isInvalid) != 0 {
				bits, count = e.consume(bits, count)
				end = e
				break
			}
		}
		// The symbol is a match. Its length and distance take at most 48 bits, so
		// they need no refill between them.
		stop := w + e.plusExtra(bits)
		bits, count = e.consume(bits, count)
		e = d.tables.distance[bits&(1<<distanceBits-1)]
		if e&isLink != 0 {
			e = d.tables.distance[e.follow(bits>>distanceBits)]
		}
		from := w - e.plusExtra(bits)
		bits, count = e.consume(bits, count)
		if e&isInvalid != 0 || from < 0 {
			end = isInvalid
			break
		}
		// A source less than a word behind repeats bytes that this match writes.
		if w-from < 8 {
			for ; w < stop; w, from = w+1, from+1 {
				*out.byteAt(w) = *out.byteAt(from)
			}
			continue
		}
		for {
			*out.wordAt(w) = *out.wordAt(from)
			*out.wordAt(w + 8) = *out.wordAt(from + 8)
			w += 16
			from += 16
			if w >= stop {
				break
			}
		}
		w = stop
	}
	d.bits, d.count, d.pos = bits, count, pos
	d.written = w
	return end
}
