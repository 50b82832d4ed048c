package decode

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
)

// The children of a MessagePack list or map are read by one loop, [reader.run],
// which takes some steps for each of some rows. Where a common type has its usual
// bytes it makes no token, which is twice as quick. All else goes to the codec,
// and so does whatever is wrong.

// A form is a type that run knows.
type form uint8

const (
	otherForm form = iota
	boolForm
	int64Form
	float64Form
	stringForm
	anyForm
)

// A step passes over a key, if it has one, and reads a value into a part of a row.
type step struct {
	// key is a field's name as MessagePack, and word a short key in the top of a number.
	key    string
	word   uint64
	offset uintptr
	codec  *codec
}

func (s *step) startsWithKey(data []byte) bool {
	if n := len(s.key); n <= 8 && len(data) >= 8 {
		return binary.LittleEndian.Uint64(data)<<((64-8*n)&63) == s.word
	}
	return len(data) >= len(s.key) && string(data[:len(s.key)]) == s.key
}

// run takes the steps for each row, and returns the row and step that it stopped
// at: one that failed or whose key is not next, or else the row after the last.
// The values must be the next ones of a packed frame.
func (r *reader) run(steps []step, rows mem.Rows) (row, stop int, err error) {
	data, left := r.at.data, r.at.left
	for row := range rows.Len {
		for i := range steps {
			s := &steps[i]
			if left == 0 { // the last value was stored by column
				if err := r.resume(); err != nil {
					return row, i, err
				}
				data, left = r.at.data, r.at.left
			}
			if s.key != "" {
				if !s.startsWithKey(data) {
					r.at.data, r.at.left = data, left
					return row, i, nil
				}
				data, left = data[len(s.key):], left-1
			}
			c, p, size := s.codec, rows.At(row).Add(s.offset), 0
			switch {
			case len(data) == 0:
			case c.form == stringForm:
				n := int(data[0] ^ 0xa0)
				if n < 32 && n < len(data) && (n <= len(r.slab) || r.newSlab(n, len(data))) {
					own := r.slab[:n]
					if mem.CopyShort(own, mem.String(data[1:1+n])) || utf8.Valid(own) {
						*mem.As[string](p), r.slab, size = mem.String(own), r.slab[n:], 1+n
					}
				}
			case c.form == int64Form:
				if data[0] <= math.MaxInt8 {
					*mem.As[int64](p), size = int64(data[0]), 1
				} else {
					size = readWideInt(data, mem.As[int64](p))
				}
			case c.form == float64Form:
				if data[0] == 0xcb && len(data) > 8 {
					*mem.As[uint64](p), size = binary.BigEndian.Uint64(data[1:]), 9
				}
			case c.form == boolForm:
				if data[0]|1 == 0xc3 {
					*mem.As[bool](p), size = data[0] == 0xc3, 1
				}
			case c.form == anyForm:
				size = r.readScalar(data, mem.As[any](p))
			}
			if size > 0 {
				data, left = data[size:], left-1
				continue
			}
			r.at.data, r.at.left = data, left
			if c.short != nil && r.takeShortHead(c.shortHead) {
				err = c.short(r, p, int(data[0]&0x0f))
			} else {
				err = r.nextInto(c, p)
			}
			if err != nil {
				return row, i, err
			}
			data, left = r.at.data, r.at.left
		}
	}
	r.at.data, r.at.left = data, left
	return rows.Len, 0, nil
}

// newSlab makes room for a short string, and reports whether it has.
func (r *reader) newSlab(n, rest int) bool {
	size := r.nextSlabSize(n, rest-n)
	if !r.eager || r.src.borrow || r.budget.Spend(int64(size)) != nil {
		return false
	}
	r.slab = make([]byte, size)
	return true
}

// readWideInt returns how many bytes it has read, or 0 if no int64 is next.
func readWideInt(data []byte, n *int64) int {
	var item format.Item
	rest, err := item.Read(data)
	if err != nil || item.Type != format.Int {
		return 0
	}
	*n = int64(item.Bits)
	return len(data) - len(rest)
}

// readScalar is readWideInt for a bool, a number or a short str that goes into an any.
func (r *reader) readScalar(data []byte, x *any) int {
	switch lead, n := data[0], int(data[0]^0xa0); {
	case n < 32 && n < len(data) && (n <= len(r.slab) || r.newSlab(n, len(data))):
		own := r.slab[:n]
		if !mem.CopyShort(own, mem.String(data[1:1+n])) && !utf8.Valid(own) {
			return 0
		}
		*x, r.slab = r.boxString(mem.String(own)), r.slab[n:]
		return 1 + n
	case lead <= math.MaxInt8:
		*x = int64(lead)
	case lead|1 == 0xc3:
		*x = lead == 0xc3
	case lead == 0xcb && len(data) > 8:
		*x = r.boxBits(0.0, binary.BigEndian.Uint64(data[1:]))
		return 9
	default:
		return 0
	}
	return 1
}

// The heads of an empty map and an empty array. Up to 15 items add their number.
const mapHead, arrayHead = 0x80, 0x90

// takeShortHead passes over the next byte, if it is the head of such a container.
func (r *reader) takeShortHead(head byte) bool {
	data := r.at.data
	if len(data) == 0 || data[0]&0xf0 != head {
		return false
	}
	children := int(data[0] & 0x0f)
	if head == mapHead {
		children *= 2
	}
	left := r.at.left - 1 + children
	if left >= len(data) || (data[0] == arrayHead|2 && isExt(data[1])) { // that may be a name
		return false
	}
	r.at.data, r.at.left, r.inline = data[1:], left, true
	return true
}

func isExt(lead byte) bool { return lead-0xc7 <= 0xc9-0xc7 || lead-0xd4 <= 0xd8-0xd4 }

// packedRows reads rows of a packed column, all in one frame.
func (r *reader) packedRows(c *codec, column *format.Column, start int, rows mem.Rows) error {
	r.push(frame{exact: true})
	depth := len(r.stack)
	for i := range rows.Len {
		from, to, err := column.Span(start+i, start+i+1)
		if err == nil {
			r.at.data, r.at.left = column.Data[from:to], 1
			err = r.nextInto(c, rows.At(i))
		}
		for err == nil && len(r.stack) > depth {
			err = r.at.overrun()
			r.pop()
		}
		if err == nil {
			err = r.at.overrun()
		}
		if err != nil {
			r.failedRow = i
			return err
		}
	}
	return nil
}
