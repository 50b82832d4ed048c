package table

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// numbers pairs the dtypes and Arrow types that have the same bytes.
var numbers = map[tensor.DType]arrow.DataType{
	native(tensor.Int8): arrow.PrimitiveTypes.Int8, native(tensor.Uint8): arrow.PrimitiveTypes.Uint8,
	native(tensor.Int16): arrow.PrimitiveTypes.Int16, native(tensor.Uint16): arrow.PrimitiveTypes.Uint16,
	native(tensor.Int32): arrow.PrimitiveTypes.Int32, native(tensor.Uint32): arrow.PrimitiveTypes.Uint32,
	native(tensor.Int64): arrow.PrimitiveTypes.Int64, native(tensor.Uint64): arrow.PrimitiveTypes.Uint64,
	native(tensor.Float16): arrow.FixedWidthTypes.Float16, native(tensor.Float32): arrow.PrimitiveTypes.Float32,
	native(tensor.Float64): arrow.PrimitiveTypes.Float64,
}

// dtypeOf returns the dtype that has the same bytes as dt, if there is one.
func dtypeOf(dt arrow.DataType) (tensor.DType, bool) {
	for dtype, same := range numbers {
		if same.ID() == dt.ID() {
			return dtype, true
		}
	}
	return tensor.DType{}, false
}

// units is indexed by arrow.TimeUnit.
var units = []string{"s", "ms", "us", "ns"}

func native(d tensor.DType) tensor.DType { return d.WithByteOrder(!mem.LittleEndian) }

// raw returns the elements of a 1-D tensor as dtype, in place if they lie that way.
func (o *opener) raw(t *tensor.Tensor, dtype tensor.DType) ([]byte, error) {
	if t == nil || len(t.Shape()) != 1 {
		return nil, format.Corrupt("a column needs a 1-D tensor, not %v", t)
	}
	if err := o.budget.SpendEach(t.Len(), uintptr(dtype.Size())); err != nil { // many columns can share one tensor
		return nil, err
	}
	if _, dense := t.Order(); dense && t.DType() == dtype {
		if b, err := o.bytes(t); err != nil || mem.Address(b)%uintptr(min(8, max(1, dtype.Size()))) == 0 {
			return b, err
		}
	}
	b := mem.Aligned(t.Len() * dtype.Size())
	return b, t.ConvertTo(b, dtype)
}

func flat(dt arrow.DataType, rows int, b []byte) arrow.ArrayData {
	return array.NewData(dt, rows, []*memory.Buffer{nil, memory.NewBufferBytes(b)}, nil, 0, 0)
}

func bitmap(n int, bit func(int) bool) []byte {
	bits := make([]byte, (n+7)/8)
	for i := range n {
		if bit(i) {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	return bits
}

// withNulls returns data, which has no offset, with more of its rows null.
func withNulls(data arrow.ArrayData, null func(int) bool) arrow.ArrayData {
	rows, buffers := data.Len(), slices.Clone(data.Buffers())
	valid := bitmap(rows, func(i int) bool { return !null(i) })
	if data.NullN() > 0 {
		bitutil.BitmapAnd(valid, buffers[0].Bytes(), 0, 0, valid, 0, int64(rows))
	}
	nulls := rows - bitutil.CountSetBits(valid, 0, rows)
	if nulls == 0 {
		return data
	}
	buffers[0] = memory.NewBufferBytes(valid)
	return array.NewData(data.DataType(), rows, buffers, data.Children(), nulls, 0)
}

func (o *opener) tensor(t *tensor.Tensor) (arrow.ArrayData, error) {
	if t == nil || len(t.Shape()) != 1 {
		return nil, format.Corrupt("a column needs a 1-D tensor, not %v", t)
	}
	dtype := native(t.DType())
	switch dtype.Kind() {
	case tensor.KindBool:
		b, err := o.raw(t, dtype)
		return flat(arrow.FixedWidthTypes.Boolean, len(b), bitmap(len(b), func(i int) bool { return b[i] != 0 })), err
	case tensor.KindDatetime, tensor.KindTimedelta:
		return o.times(t, nil)
	case tensor.KindComplex:
		return o.complex(t)
	case tensor.KindBytes, tensor.KindUnicode:
		items, err := o.elements(t)
		if err != nil {
			return nil, err
		}
		return o.objects(items, 0)
	case tensor.KindFloat:
		if numbers[dtype] == nil && dtype.Size() <= 2 {
			dtype = native(tensor.Float32)
		}
	default:
	}
	if numbers[dtype] == nil {
		return nil, fmt.Errorf("the dtype %s has no Arrow type", dtype.Name())
	}
	b, err := o.raw(t, dtype)
	return flat(numbers[dtype], t.Len(), b), err
}

func (o *opener) strings(offsets, chars *tensor.Tensor) (arrow.ArrayData, error) {
	if offsets == nil || offsets.Len() == 0 || native(offsets.DType()) != native(tensor.Int64) || chars == nil || chars.DType() != tensor.Uint8 {
		return nil, format.Corrupt("strings need int64 offsets, at least one, and uint8 data")
	}
	buffers := []*memory.Buffer{nil}
	for _, t := range []*tensor.Tensor{offsets, chars} {
		b, err := o.raw(t, native(t.DType()))
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	data := array.NewData(arrow.BinaryTypes.LargeString, offsets.Len()-1, buffers, nil, 0, 0)
	if o.trusted {
		return data, nil
	}
	return data, ipc.Validate(data)
}

func (o *opener) complex(t *tensor.Tensor) (arrow.ArrayData, error) {
	b, err := o.raw(t, native(t.DType()))
	if err != nil {
		return nil, err
	}
	size := t.DType().Size()
	half, err := tensor.ParseDType(fmt.Sprint("<f", size/2))
	var parts [2]arrow.ArrayData
	for i := 0; i < 2 && err == nil; i++ {
		if t, err = tensor.FromStrides(b, native(half), t.Shape(), []int{size}, min(len(b), i*size/2)); err == nil {
			parts[i], err = o.tensor(t)
		}
	}
	if err != nil {
		return nil, err
	}
	return pair("real", parts[0], "imag", parts[1])
}

// integers returns a tensor of signed integers, with nulls where null says.
func (o *opener) integers(t *tensor.Tensor, null func(int64) bool) (arrow.ArrayData, error) {
	if t == nil || t.DType().Kind() != tensor.KindInt {
		return nil, format.Corrupt("a column needs a tensor of signed integers, not %v", t)
	}
	data, err := o.tensor(t)
	if err != nil {
		return nil, err
	}
	switch b := data.Buffers()[1].Bytes(); t.DType().Size() {
	case 1:
		return nullWhere[int8](data, b, null), nil
	case 2:
		return nullWhere[int16](data, b, null), nil
	case 4:
		return nullWhere[int32](data, b, null), nil
	default:
		return nullWhere[int64](data, b, null), nil
	}
}

func nullWhere[T arrow.IntType](data arrow.ArrayData, b []byte, null func(int64) bool) arrow.ArrayData {
	xs := arrow.GetData[T](b)
	return withNulls(data, func(i int) bool { return null(int64(xs[i])) })
}

func (o *opener) times(t *tensor.Tensor, zone *value.Zone) (arrow.ArrayData, error) {
	if t == nil {
		return nil, format.Corrupt("a column of times has no values")
	}
	name, multiple := t.DType().Unit()
	unit := arrow.TimeUnit(slices.Index(units, name))
	if unit < 0 || multiple != 1 {
		return nil, fmt.Errorf("the dtype %s has no Arrow type for times", t.DType().Name())
	}
	var dt arrow.DataType = &arrow.DurationType{Unit: unit}
	if t.DType().Kind() == tensor.KindDatetime {
		dt = &arrow.TimestampType{Unit: unit, TimeZone: zoneName(zone)}
	}
	b, err := o.raw(t, native(t.DType()))
	if err != nil {
		return nil, err
	}
	return nullWhere[int64](flat(dt, t.Len(), b), b, func(count int64) bool { return count == tensor.NaT }), nil
}

// zoneName spells a zone as Arrow does. Arrow's offsets have no seconds, so one
// that has is left as UTC: the instants are the same.
func zoneName(zone *value.Zone) string {
	switch {
	case zone == nil:
		return ""
	case zone.Key != "":
		return zone.Key
	case zone.Offset == 0 || zone.Offset%60 != 0:
		return "UTC"
	case zone.Offset < 0:
		return fmt.Sprintf("-%02d:%02d", -zone.Offset/3600, -zone.Offset/60%60)
	}
	return fmt.Sprintf("+%02d:%02d", zone.Offset/3600, zone.Offset/60%60)
}
