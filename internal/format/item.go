package format

import (
	"encoding/binary"
	"math"

	"github.com/tinylib/msgp/msgp"
)

// The ext types of the tree.
const (
	ExtName    = 'N'
	ExtTensor  = 'T'
	ExtColumns = 'C'
)

// Type is the type of a MessagePack item.
type Type uint8

// Uint is only for numbers above the range of Int.
const (
	Nil Type = iota
	Bool
	Int
	Uint
	Float
	Str
	Bin
	Array
	Map
	Ext
)

// An Item is the head of one MessagePack value. The items of an array or map
// follow it.
type Item struct {
	Type Type
	// Bits is a bool, an integer, the bits of a float64, the length of an array
	// or map, or the type of an ext.
	Bits uint64
	// Data is the contents of a str, bin or ext. UTF-8 is not checked.
	Data []byte
}

var errCutItem = Corrupt("the tree ends in the middle of a value")

// heads gives, for the bytes from 0xc0, the item's type and the width of the
// number that follows.
var heads = [0x20]struct {
	typ   Type
	width uint8
}{
	{Nil, 0}, {Nil, 0}, {Bool, 0}, {Bool, 0}, {Bin, 1}, {Bin, 2}, {Bin, 4}, {Ext, 1},
	{Ext, 2}, {Ext, 4}, {Float, 4}, {Float, 8}, {Uint, 1}, {Uint, 2}, {Uint, 4}, {Uint, 8},
	{Int, 1}, {Int, 2}, {Int, 4}, {Int, 8}, {Ext, 0}, {Ext, 0}, {Ext, 0}, {Ext, 0},
	{Ext, 0}, {Str, 1}, {Str, 2}, {Str, 4}, {Array, 2}, {Array, 4}, {Map, 2}, {Map, 4},
}

// Read reads the item at the start of b and returns the bytes after it. The
// length of an array or map is never more than those bytes could hold.
//
// msgp's readers need the type first, which takes a second dispatch for every
// value, and they give ext types 3 to 5 meanings of their own.
func (it *Item) Read(b []byte) ([]byte, error) {
	if len(b) == 0 {
		return nil, errCutItem
	}
	lead, b := b[0], b[1:]
	var n uint64
	switch {
	case lead < 0x80 || lead >= 0xe0:
		it.Type, it.Bits = Int, uint64(int8(lead))
		return b, nil
	case lead < 0x90:
		it.Type, n = Map, uint64(lead&0x0f)
	case lead < 0xa0:
		it.Type, n = Array, uint64(lead&0x0f)
	case lead < 0xc0:
		it.Type, n = Str, uint64(lead&0x1f)
	case lead == 0xc1:
		return nil, Corrupt("byte 0xc1 is not MessagePack")
	default:
		head := heads[lead&0x1f]
		if len(b) < int(head.width) {
			return nil, errCutItem
		}
		switch head.width {
		case 1:
			n = uint64(b[0])
		case 2:
			n = uint64(binary.BigEndian.Uint16(b))
		case 4:
			n = uint64(binary.BigEndian.Uint32(b))
		case 8:
			n = binary.BigEndian.Uint64(b)
		}
		it.Type, b = head.typ, b[head.width:]
		switch head.typ {
		case Bool:
			n = uint64(lead & 1)
		case Int:
			unused := 64 - 8*head.width
			n = uint64(int64(n<<unused) >> unused)
		case Uint:
			if n <= math.MaxInt64 {
				it.Type = Int
			}
		case Float:
			if head.width == 4 {
				n = math.Float64bits(float64(math.Float32frombits(uint32(n))))
			}
		case Ext:
			if head.width == 0 {
				n = 1 << (lead - 0xd4)
			}
			if n >= uint64(len(b)) {
				return nil, errCutItem
			}
			it.Bits, it.Data = uint64(int8(b[0])), b[1:1+n]
			return b[1+n:], nil
		}
	}
	if it.Bits = n; it.Type < Str {
		return b, nil
	}
	if n > uint64(len(b)) {
		return nil, errCutItem
	}
	if it.Type < Array {
		it.Data = b[:n:n]
		return b[n:], nil
	}
	return b, nil
}

// Skip returns the bytes after the first n values of b.
func Skip(b []byte, n int) (_ []byte, err error) {
	var it Item
	for left := uint64(n); left > 0; left-- {
		if b, err = it.Read(b); err != nil {
			return nil, err
		}
		switch it.Type {
		case Array:
			left += it.Bits
		case Map:
			left += 2 * it.Bits
		}
	}
	return b, nil
}

// AppendName starts a named value. The value must be appended next.
func AppendName(b []byte, name string) []byte {
	b = msgp.AppendArrayHeader(b, 2)
	return endExt(append(beginExt(b), name...), len(b), ExtName)
}

// beginExt leaves room for the head of an ext, whose payload is appended next.
func beginExt(b []byte) []byte { return append(b, 0, 0, 0) }

// endExt completes the ext that beginExt began at offset start.
func endExt(b []byte, start int, ext byte) []byte {
	size := len(b) - start - 3
	if size <= math.MaxUint8 {
		b[start], b[start+1], b[start+2] = 0xc7, byte(size), ext
		return b
	}
	b = append(b, 0, 0, 0)
	copy(b[start+6:], b[start+3:])
	b[start], b[start+5] = 0xc9, ext
	binary.BigEndian.PutUint32(b[start+1:], uint32(size))
	return b
}
