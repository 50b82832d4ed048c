// Package records turns a [value.Records], which is stored by field, into rows.
package records

import (
	"math"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// cellSize is about the memory that one field of one row takes.
const cellSize = 96

// Rows returns r as an array of Dicts. A number or bool in one is a plain Go
// value, any other element of a tensor is a [value.Scalar], and a sub-array is
// a tensor or [value.Objects].
func Rows(r value.Records, budget *format.Budget) (value.Objects, error) {
	if err := r.Validate(); err != nil {
		return value.Objects{}, err
	}
	return rows(r, budget)
}

func rows(r value.Records, budget *format.Budget) (value.Objects, error) {
	count := 1.0 // a field with no elements allows any shape
	for _, size := range r.Shape {
		count = min(count*float64(size), 1<<62)
	}
	n, width := int(min(count, math.MaxInt>>1)), len(r.Fields)
	if err := budget.SpendEach(max(n, 1), uintptr(width)*cellSize); err != nil {
		return value.Objects{}, err
	}
	cells := make(value.Dict, n*width)
	for j, field := range r.Fields {
		column, err := split(field.Value, len(r.Shape), n, budget)
		if err != nil {
			return value.Objects{}, value.Path{field.Key}.Wrap(err)
		}
		for i, x := range column {
			cells[i*width+j] = value.Item{Key: field.Key, Value: x}
		}
	}
	items := make([]any, n)
	for i := range items {
		items[i] = cells[i*width:][:width:width]
	}
	return value.Objects{Shape: r.Shape, Order: r.Order, Items: items}, nil
}

// split returns the n parts of an array along its first rank axes.
func split(array any, rank, n int, budget *format.Budget) (_ []any, err error) {
	if nested, ok := array.(value.Records); ok {
		if array, err = rows(nested, budget); err != nil {
			return nil, err
		}
	}
	o, ok := array.(value.Objects)
	if !ok {
		return splitTensor(array.(*tensor.Tensor), rank, n, budget)
	}
	if len(o.Shape) == rank {
		return o.Items, nil
	}
	parts := make([]any, n)
	for i := range parts {
		each := len(o.Items) / n
		parts[i] = value.Objects{Shape: o.Shape[rank:], Order: "C", Items: o.Items[i*each:][:each:each]}
	}
	return parts, nil
}

func splitTensor(t *tensor.Tensor, rank, n int, budget *format.Budget) ([]any, error) {
	d, inner := t.DType(), t.Shape()[rank:]
	if len(inner) == 0 && d.Size() <= 8 {
		switch d.Kind() {
		case tensor.KindBool:
			return boxed[bool](t)
		case tensor.KindInt:
			return boxed[int64](t)
		case tensor.KindUint:
			return boxed[uint64](t)
		case tensor.KindFloat:
			return boxed[float64](t)
		}
	}
	if err := budget.Spend(int64(t.Size())); err != nil {
		return nil, err
	}
	data, parts := make([]byte, t.Size()), make([]any, n)
	err := t.CopyTo(data)
	for i := 0; i < n && err == nil; i++ {
		each := len(data) / n
		if part := data[i*each:][:each:each]; len(inner) == 0 {
			parts[i] = value.Scalar{DType: d, Bytes: part}
		} else {
			parts[i], err = tensor.FromBytes(part, d, inner, tensor.C)
		}
	}
	return parts, err
}

func boxed[T tensor.Element](t *tensor.Tensor) ([]any, error) {
	xs, err := tensor.Values[T](t)
	items := make([]any, len(xs))
	for i, x := range xs {
		items[i] = x
	}
	return items, err
}
