package encode

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/segmentio/asm/utf8"
	"github.com/tinylib/msgp/msgp"
	"golang.org/x/exp/constraints"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
)

func (c *codec) scalar() {
	if c.dtype, _ = tensor.DTypeFor(c.typ); c.dtype.Kind() == tensor.KindFloat && c.dtype.Size() < 4 {
		c.one = func(e *encoder, p mem.Ptr) error {
			e.tree = msgp.AppendFloat32(e.tree, p.Value(c.typ).Interface().(interface{ Float32() float32 }).Float32())
			return nil
		}
		return
	}
	switch c.typ.Kind() {
	case reflect.Bool:
		number(c, tensor.Bool, msgp.AppendBool)
	case reflect.Int:
		number(c, sized(c, tensor.Int32, tensor.Int64), signed[int])
	case reflect.Int8:
		number(c, tensor.Int8, signed[int8])
	case reflect.Int16:
		number(c, tensor.Int16, signed[int16])
	case reflect.Int32:
		number(c, tensor.Int32, signed[int32])
	case reflect.Int64:
		number(c, tensor.Int64, msgp.AppendInt64)
	case reflect.Uint:
		number(c, sized(c, tensor.Uint32, tensor.Uint64), unsigned[uint])
	case reflect.Uint8:
		number(c, tensor.Uint8, unsigned[uint8])
	case reflect.Uint16:
		number(c, tensor.Uint16, unsigned[uint16])
	case reflect.Uint32:
		number(c, tensor.Uint32, unsigned[uint32])
	case reflect.Uint64:
		number(c, tensor.Uint64, msgp.AppendUint64)
	case reflect.Float32:
		number(c, tensor.Float32, msgp.AppendFloat32)
	case reflect.Float64:
		number(c, tensor.Float64, msgp.AppendFloat64)
	case reflect.Complex64, reflect.Complex128:
		c.one = func(e *encoder, p mem.Ptr) error { return e.leaf(p.Value(c.typ).Complex()) }
	case reflect.String:
		c.one = func(e *encoder, p mem.Ptr) error { return e.string(*mem.As[string](p)) }
		c.column = func(e *encoder, r rows) (*format.Column, error) { return e.strings(format.StrColumn, r) }
	default:
		c.refuse(fmt.Errorf("cannot store a %v", c.typ))
	}
}

func sized(c *codec, narrow, wide tensor.DType) tensor.DType {
	if c.typ.Size() == 4 {
		return narrow
	}
	return wide
}

func signed[T constraints.Signed](b []byte, x T) []byte     { return msgp.AppendInt64(b, int64(x)) }
func unsigned[T constraints.Unsigned](b []byte, x T) []byte { return msgp.AppendUint64(b, uint64(x)) }

func number[T any](c *codec, dtype tensor.DType, appendOne func([]byte, T) []byte) {
	c.one = func(e *encoder, p mem.Ptr) error {
		e.tree = appendOne(e.tree, *mem.As[T](p))
		return nil
	}
	c.column = func(e *encoder, r rows) (*format.Column, error) {
		data := e.alloc(r.Len * dtype.Size())
		out, _ := mem.Cast[T](data)
		for i := range out {
			out[i] = *mem.As[T](r.at(i))
		}
		return e.numbers(dtype, data), nil
	}
}

// numbers makes a column of data, which is in the host's byte order.
func (e *encoder) numbers(dtype tensor.DType, data []byte) *format.Column {
	if !mem.LittleEndian {
		mem.Swap(data, dtype.Size())
	}
	rows := len(data) / dtype.Size()
	return &format.Column{Kind: format.NumberColumn, Rows: rows, Layout: format.Layout{DType: dtype}, Buffer: e.addBytes(data)}
}

// times stores times as numbers, if all of them have that short form.
func (e *encoder) times(r rows) (*format.Column, error) {
	data := e.alloc(8 * r.Len)
	out, _ := mem.Cast[int64](data)
	for i := range out {
		var ok bool
		if out[i], ok = names.UnixNano(*mem.As[time.Time](r.at(i))); !ok {
			return nil, nil
		}
	}
	return namedColumn(names.Datetime, r.Len, e.numbers(tensor.Int64, data)), nil
}

var errAddresses = errors.New("do not fit in this program's memory")

// strings stores rows that are strings, or byte slices, which start alike.
func (e *encoder) strings(kind format.ColumnKind, r rows) (*format.Column, error) {
	total := int64(r.Len)
	for i := range r.Len {
		total += int64(len(*mem.As[string](r.at(i))))
	}
	if total > math.MaxInt-format.Alignment { // rows that share their memory, with 32 bits
		return nil, fmt.Errorf("%d bytes of strings %w", total, errAddresses)
	}
	size := int(total)
	if kind == format.BytesColumn && size/bufferBytes > r.Len {
		return nil, nil // each is better off in a buffer of its own
	}
	data, ends, end := e.alloc(size), e.offsets(r.Len, size), 0
	for i := range r.Len {
		end += copy(data[end:], *mem.As[string](r.at(i)))
		data[end] = 0
		end++
		ends.set(i, end)
	}
	// The NULs keep one row's bytes from completing another's.
	if kind == format.StrColumn && !utf8.Valid(data) {
		return nil, errors.New("a string is not valid UTF-8")
	}
	column := e.spans(kind, ends)
	column.Buffer = e.addBytes(data)
	return column, nil
}
