package encode

import (
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/mem"
)

// A form is a common type that [encoder.value] writes itself, with one check for
// room and no further call. Most values in a message have one.
type form uint8

const (
	otherForm form = iota
	boolForm
	int32Form
	int64Form
	float64Form
	stringForm
	anyForm
)

// shortItem is the size of the longest str whose head is one byte.
const shortItem = 32

// room returns the place after the tree, to be written to and then taken with advance.
func (e *encoder) room() *[shortItem]byte {
	n := len(e.tree)
	if cap(e.tree)-n < shortItem {
		e.grow()
	}
	return (*[shortItem]byte)(e.tree[n : n+shortItem])
}

//go:noinline
func (e *encoder) grow() { e.tree = slices.Grow(e.tree, shortItem) }

func (e *encoder) advance(n int) { e.tree = e.tree[:len(e.tree)+n] }

// value appends the value at p, whose codec is c.
func (e *encoder) value(c *codec, p mem.Ptr) error {
	room := e.room()
	switch c.form {
	case stringForm:
		s := *mem.As[string](p)
		if len(s) >= shortItem {
			return e.string(s)
		}
		room[0] = 0xa0 | byte(len(s))
		if !copyShort(room[1:], s) && !utf8.ValidString(s) {
			return e.string(s)
		}
		e.advance(1 + len(s))
	case int64Form:
		e.advance(putInt(room, *mem.As[int64](p)))
	case int32Form:
		e.advance(putInt(room, int64(*mem.As[int32](p))))
	case float64Form:
		room[0] = 0xcb
		binary.BigEndian.PutUint64(room[1:], *mem.As[uint64](p))
		e.advance(9)
	case boolForm:
		room[0] = 0xc2 | *mem.As[byte](p)
		e.advance(1)
	case anyForm:
		return e.dynamic(mem.As[any](p))
	default:
		return c.one(e, p)
	}
	return nil
}

func putInt(room *[shortItem]byte, n int64) int {
	if uint64(n) <= math.MaxInt8 {
		room[0] = byte(n)
		return 1
	}
	return len(msgp.AppendInt64(room[:0], n))
}

// copyShort copies s, which has at most 32 bytes, as words that may overlap. It
// reports whether s is ASCII.
func copyShort(dst []byte, s string) bool {
	var all uint64
	le, b, n := binary.LittleEndian, mem.StringBytes(s), len(s)
	dst = dst[:n]
	switch {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			word := le.Uint64(b[i:])
			le.PutUint64(dst[i:], word)
			all |= word
		}
		last := le.Uint64(b[n-8:])
		le.PutUint64(dst[n-8:], last)
		all |= last
	case n >= 4:
		first, last := le.Uint32(b), le.Uint32(b[n-4:])
		le.PutUint32(dst, first)
		le.PutUint32(dst[n-4:], last)
		all = uint64(first | last)
	case n > 0:
		dst[0], dst[n/2], dst[n-1] = b[0], b[n/2], b[n-1]
		all = uint64(b[0] | b[n/2] | b[n-1])
	}
	return all&0x8080808080808080 == 0
}

// head appends the head of an array or a map of n. short is that of an empty one.
func (e *encoder) head(short byte, n int) {
	if n < 16 {
		e.tree = append(e.tree, short|byte(n))
	} else {
		e.longHead(short, n)
	}
}

const mapHead, arrayHead = 0x80, 0x90

func (e *encoder) longHead(short byte, n int) {
	if short == mapHead {
		e.tree = msgp.AppendMapHeader(e.tree, uint32(n))
	} else {
		e.tree = msgp.AppendArrayHeader(e.tree, uint32(n))
	}
}
