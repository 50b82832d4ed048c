package numpy

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/records"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// numpy pickles a record array that holds objects as a list of tuples, whose
// numbers and times are Python's. This file turns those back into arrays.

func fromTuples(m *vm.Machine, l layout, shape []int, order string, rows []any, depth int) value.Records {
	want.That(depth <= 32, "records nest more than 32 deep")
	columns := want.Make[[]any](m, len(l.fields), fieldSize+16*uintptr(len(rows)))
	for _, row := range rows {
		for j, x := range cells(row, len(columns)) {
			columns[j] = append(columns[j], x)
		}
	}
	arrays := make([]any, len(columns))
	for j, f := range l.fields {
		base, inner := subarray(f.dtype)
		whole := slices.Concat(shape, inner)
		if d, _ := base.(*vm.Object); d == nil || d.Err != nil {
			arrays[j] = packed(m, dtypeOf(base), whole, inner, columns[j])
			continue
		}
		items := columns[j]
		if len(inner) > 0 {
			items = joined(m, items)
		}
		if HoldsObjects(base) {
			m.Keep(items)
			arrays[j] = want.Valid(value.Objects{Shape: whole, Order: "C", Items: items})
		} else {
			arrays[j] = fromTuples(m, layoutOf(m, base), whole, "C", items, depth+1)
		}
	}
	return l.records(m, shape, order, arrays)
}

func (l layout) records(m *vm.Machine, shape []int, order string, arrays []any) value.Records {
	r := value.Records{Shape: shape, Order: order, ItemSize: int64(l.size), Aligned: l.aligned}
	for j, f := range l.fields {
		if nested, ok := arrays[j].(value.Records); ok {
			payFor(m, want.OK(nested.DType()))
		}
		r.Fields = append(r.Fields, value.Item{Key: f.name, Value: arrays[j]})
		r.Offsets, r.Titles = append(r.Offsets, f.offset), append(r.Titles, f.title)
	}
	return want.Valid(r)
}

// cells returns the fields of a tuple, or of a row that [records.Rows] made.
func cells(row any, n int) []any {
	if d, ok := row.(value.Dict); ok {
		items := make([]any, len(d))
		for i := range d {
			items[i] = d[i].Value
		}
		row = items
	}
	return want.Items(row, n, n, "a record")
}

// joined returns the items of sub-arrays, one array after another.
func joined(m *vm.Machine, arrays []any) (items []any) {
	for _, x := range arrays {
		if r, ok := x.(value.Records); ok {
			payFor(m, want.OK(r.DType()))
			x = want.OK(records.Rows(r, m.Budget()))
		}
		items = append(items, want.List(m, want.As[value.Objects](x, "a sub-array").Items, "a sub-array")...)
	}
	return items
}

func packed(m *vm.Machine, d tensor.DType, shape, inner []int, items []any) *tensor.Tensor {
	size := want.OK(tensor.SizeOf(d, inner))
	want.NoError(m.Budget().SpendEach(len(items), uintptr(max(size, 1))))
	data := mem.Aligned(size * len(items))
	if len(inner) == 0 && d.Kind() <= tensor.KindComplex && size <= 8 {
		want.NoError(numbers(m, d, items...).ConvertTo(data, d))
	} else {
		for i, x := range items {
			pack(m, data[i*size:][:size], d, x)
		}
	}
	return want.OK(tensor.FromBytes(data, d, shape, tensor.C))
}

// pack stores x, an element or a sub-array, in zeroed memory.
func pack(m *vm.Machine, dst []byte, d tensor.DType, x any) {
	m.Spend(16)
	if s, ok := x.(value.Scalar); ok {
		x = want.OK(s.Tensor())
	}
	if t, ok := x.(*tensor.Tensor); ok {
		convert(dst, d, t)
		return
	}
	want.That(len(dst) == d.Size(), "a sub-array is not an array")
	switch d.Kind() {
	case tensor.KindRecord:
		for i, x := range cells(x, len(d.Fields())) {
			f := d.Fields()[i]
			m.Spend(int64(f.Size())) // fields may overlap
			pack(m, dst[f.Offset:][:f.Size()], f.DType, x)
		}
	case tensor.KindBytes, tensor.KindVoid:
		data := want.Bytes(m, x, "a field of bytes")
		want.That(copy(dst, data) == len(data), "the bytes are longer than their field")
	case tensor.KindUnicode:
		var order binary.ByteOrder = binary.LittleEndian
		if d.BigEndian() {
			order = binary.BigEndian
		}
		for _, c := range want.As[string](x, "a field of text") {
			want.That(len(dst) > 0, "a string is longer than its field")
			order.PutUint32(dst, uint32(c))
			dst = dst[4:]
		}
	case tensor.KindDatetime, tensor.KindTimedelta:
		convert(dst, tensor.Int64.WithByteOrder(d.BigEndian()), numbers(m, tensor.Int64, ticks(d, x)))
	default:
		convert(dst, d, numbers(m, d, x))
	}
}

func convert(dst []byte, d tensor.DType, t *tensor.Tensor) {
	room := mem.Aligned(len(dst))
	want.NoError(t.ConvertTo(room, d))
	copy(dst, room)
}

// numbers packs Python's numbers in the widest dtype of d's kind.
func numbers(m *vm.Machine, d tensor.DType, items ...any) *tensor.Tensor {
	widest := [...]tensor.DType{
		tensor.KindBool: tensor.Bool, tensor.KindInt: tensor.Int64, tensor.KindUint: tensor.Uint64,
		tensor.KindFloat: tensor.Float64, tensor.KindComplex: tensor.Complex128,
	}
	return want.Numbers(m, widest[d.Kind()], items)
}

// numpy gives a bare count for any unit that is not here, and for Y and M in a
// timedelta.
var microseconds = map[string]int64{"us": 1, "ms": 1e3, "s": 1e6, "m": 60e6, "h": 3600e6, "D": 86400e6, "W": 7 * 86400e6}

// ticks returns a time or a duration as a count of d's unit.
func ticks(d tensor.DType, x any) int64 {
	unit, step := d.Unit()
	var seconds, nanos int64
	switch x := x.(type) {
	case nil:
		return tensor.NaT
	case int64:
		return x
	case time.Duration:
		seconds, nanos = int64(x/time.Second), int64(x%time.Second)
	case value.Named:
		want.That(x.Name == "timedelta", "a field's time is not one")
		parts := want.Items(x.Value, 2, 2, "a timedelta")
		seconds, nanos = want.Int64(parts[0], "seconds"), want.Int64(parts[1], "nanoseconds")
	default:
		t := want.As[interface{ Instant() time.Time }](x, "a field's time").Instant()
		if years := int64(t.Year() - 1970); unit == "Y" {
			return years / int64(step)
		} else if unit == "M" {
			return (12*years + int64(t.Month()-1)) / int64(step)
		}
		seconds, nanos = t.Unix(), int64(t.Nanosecond())
	}
	micros, ok := microseconds[unit]
	want.That(ok, "a field's time does not have its unit")
	if micros >= 1e6 {
		return seconds / (micros / 1e6) / int64(step)
	}
	return (seconds*(1e6/micros) + nanos/1e3/micros) / int64(step)
}

// fromArrays reads rec.fromarrays(arrays, dtype, shape), which the writer spells.
func fromArrays(m *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 3, 3)
	l := layoutOf(m, args[1])
	arrays := want.Items(args[0], len(l.fields), len(l.fields), "the arrays")
	return value.Named{Name: "numpy.recarray", Value: l.records(m, want.Ints(args[2], "the shape"), "C", arrays)}
}

// asType reads ndarray.astype(recarray, dtype, order, casting, subok), with which
// the writer makes that a plain array.
func asType(_ *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 5, 5)
	want.That(!want.Bool(args[4], "subok"), "it keeps the class")
	r := want.As[value.Records](want.As[value.Named](args[0], "the array").Value, "the array")
	r.Order = want.Text(args[2], "the order")
	want.That(r.Order == "C" || r.Order == "F", "the order is not C or F")
	return r
}
