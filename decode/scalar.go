package decode

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"unicode/utf8"

	"golang.org/x/exp/constraints"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

func (c *codec) scalar() {
	if c.typ.Kind() == reflect.String {
		c.one, c.bulk = c.string, bulkStrings
		return
	}
	var ok bool
	if c.dtype, ok = tensor.DTypeFor(c.typ); !ok {
		c.refuse(fmt.Errorf("cannot read into a %v", c.typ))
		return
	}
	c.bulk, c.spread = c.bulkNumbers, c.spreadNumbers
	switch c.dtype.WithByteOrder(false) {
	case tensor.Bool:
		quick(c, func(it *format.Item) (bool, bool) { return it.Bits != 0, it.Type == format.Bool })
	case tensor.Int8:
		quick(c, integer[int8])
	case tensor.Int16:
		quick(c, integer[int16])
	case tensor.Int32:
		quick(c, integer[int32])
	case tensor.Int64:
		quick(c, integer[int64])
	case tensor.Uint8:
		quick(c, integer[uint8])
	case tensor.Uint16:
		quick(c, integer[uint16])
	case tensor.Uint32:
		quick(c, integer[uint32])
	case tensor.Uint64:
		quick(c, integer[uint64])
	case tensor.Float32:
		quick(c, float[float32])
	case tensor.Float64:
		quick(c, float[float64])
	default:
		c.one = c.number
	}
}

// quick compiles a number whose usual stored form take can read.
func quick[T any](c *codec, take func(*format.Item) (T, bool)) {
	c.one = func(r *reader, p mem.Ptr) error {
		x, ok := take(&r.Item)
		if !ok {
			return c.number(r, p)
		}
		*mem.As[T](p) = x
		return nil
	}
}

func integer[T constraints.Integer](it *format.Item) (T, bool) {
	n := int64(it.Bits)
	return T(n), it.Type == format.Int && int64(T(n)) == n && (T(n) < 0) == (n < 0)
}

func float[T constraints.Float](it *format.Item) (T, bool) {
	if it.Type == format.Int {
		return T(int16(it.Bits)), int64(int16(it.Bits)) == int64(it.Bits)
	}
	f := math.Float64frombits(it.Bits)
	return T(f), it.Type == format.Float && math.Abs(f) <= math.MaxFloat32
}

// number reads any number into any numeric type, by package tensor's rules.
func (c *codec) number(r *reader, p mem.Ptr) error {
	if err := r.single(); err != nil {
		return err
	}
	isNumber := r.Type == format.Int || r.Type == format.Uint || r.Type == format.Float ||
		(r.Type == namedType && (r.name() == "int" || r.name() == "complex"))
	if c.dtype == tensor.Bool {
		isNumber = r.Type == format.Bool
	}
	if !isNumber {
		return r.mismatch(c.typ)
	}
	r.origin = nil
	x, err := r.any()
	if err != nil {
		return err
	}
	if whole, ok := x.(*big.Int); ok {
		f, accuracy := whole.Float64()
		if x = f; accuracy != big.Exact || c.dtype.Kind() != tensor.KindFloat {
			return fmt.Errorf("an int of %d bits does not fit in %v", whole.BitLen(), c.typ)
		}
	}
	stored, _ := tensor.DTypeFor(reflect.TypeOf(x))
	t, err := tensor.FromBytes(mem.Slice[byte](mem.Boxed(&x, true), stored.Size()), stored, nil, tensor.C)
	if err != nil || t.ConvertTo(mem.Slice[byte](p, c.dtype.Size()), c.dtype) != nil {
		return fmt.Errorf("%v does not fit in %v", x, c.typ)
	}
	return nil
}

func (c *codec) bulkNumbers(r *reader, column *format.Column, start int, rows mem.Rows) (bool, error) {
	if column.Kind != format.NumberColumn || (column.DType == tensor.Bool) != (c.dtype == tensor.Bool) {
		return false, nil
	}
	size := column.DType.Size()
	data := column.Data[start*size:][:rows.Len*size]
	switch {
	case c.dtype == tensor.Bool: // a stored true need not be 1, as Go's must
		for i, b := range data {
			*mem.As[bool](rows.At(i)) = b != 0
		}
	case c.dtype == column.DType:
		return true, scatter(rows, data, size)
	default:
		t, err := tensor.FromBytes(data, column.DType, []int{rows.Len}, tensor.C)
		if err != nil {
			return true, err
		}
		return true, c.spreadNumbers(r, t, rows)
	}
	return true, nil
}

func (c *codec) spreadNumbers(_ *reader, t *tensor.Tensor, rows mem.Rows) error {
	size := c.dtype.Size()
	if int(rows.Stride) == size {
		return t.ConvertTo(mem.Slice[byte](rows.First, rows.Len*size), c.dtype)
	}
	data := mem.Uninitialized(rows.Len * size)
	if err := t.ConvertTo(data, c.dtype); err != nil {
		return err
	}
	return scatter(rows, data, size)
}

// scatter copies elements that hold no pointers to their rows.
func scatter(rows mem.Rows, data []byte, size int) error {
	switch {
	case int(rows.Stride) == size:
		return mem.Copy(mem.Slice[byte](rows.First, len(data)), data)
	case size == 8:
		for i := range rows.Len {
			*mem.As[[8]byte](rows.At(i)) = [8]byte(data[8*i:])
		}
	case size == 4:
		for i := range rows.Len {
			*mem.As[[4]byte](rows.At(i)) = [4]byte(data[4*i:])
		}
	default:
		for i := range rows.Len {
			copy(mem.Slice[byte](rows.At(i), size), data[size*i:])
		}
	}
	return nil
}

func (c *codec) string(r *reader, p mem.Ptr) error {
	if r.Type != format.Str {
		if err := r.spell(); err != nil {
			return err
		}
		if r.Type != format.Str {
			return r.mismatch(c.typ)
		}
	}
	s, err := r.text()
	if err == nil {
		*mem.As[string](p) = s
	}
	return err
}

// bulkStrings makes one copy for all the rows, and validates that.
func bulkStrings(r *reader, c *format.Column, start int, rows mem.Rows) (bool, error) {
	if c.Kind != format.StrColumn {
		return false, nil
	}
	base, end, err := c.Span(start, start+rows.Len)
	if err != nil {
		return true, err
	}
	r.Data = c.Data[base:end]
	data, err := r.bytes()
	if err != nil {
		return true, err
	}
	if !utf8.Valid(data) {
		return true, format.ErrUTF8
	}
	rest, from := mem.String(data), uint64(base)
	for i := range rows.Len {
		to := c.End(start + i)
		n := to - from - 1
		if n >= uint64(len(rest)) || rest[n] != 0 {
			return true, format.Corrupt("a column of strings has bad offsets")
		}
		*mem.As[string](rows.At(i)), rest, from = rest[:n], rest[n+1:], to
	}
	return true, nil
}
