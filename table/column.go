package table

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// maxNesting is how deep Arrow's types go.
const maxNesting = 60

var errNesting = fmt.Errorf("%w: a column nests deeper than Arrow's types can", format.ErrLimit)

// column returns a pandas column as Arrow data.
func (o *opener) column(x any, depth int) (*arrow.Chunked, error) {
	if depth > maxNesting {
		return nil, errNesting
	}
	switch x := x.(type) {
	case *arrow.Chunked: // from ToFrame
		return x, nil
	case value.Arrow:
		c, err := o.stream(x)
		if err != nil {
			return nil, err
		}
		if len(c.Columns) != 1 {
			return nil, format.Corrupt("%d Arrow columns stand for one", len(c.Columns))
		}
		return withoutField(c.Schema.Field(0), c.Columns[0]), nil
	case value.ArrowColumn:
		return o.column(x.Values, depth+1)
	case value.StringColumn:
		if x.Values == nil {
			break
		}
		chunked, err := o.column(x.Values, depth+1)
		if err == nil && chunked.DataType().ID() == arrow.NULL && o.budget.SpendEach(chunked.Len(), 8) == nil {
			chunked = chunk(array.MakeArrayOfNull(memory.DefaultAllocator, arrow.BinaryTypes.LargeString, chunked.Len()))
		}
		return chunked, err
	}
	data, err := o.data(x, depth)
	if err != nil {
		return nil, err
	}
	return chunk(array.MakeFromData(data)), nil
}

// data returns a column in one piece.
func (o *opener) data(x any, depth int) (arrow.ArrayData, error) {
	switch x := x.(type) {
	case *tensor.Tensor:
		return o.tensor(x)
	case value.Objects:
		if len(x.Shape) != 1 {
			return nil, fmt.Errorf("an array of shape %v is not a column", x.Shape)
		}
		return o.objects(x.Items, depth)
	case value.Strings:
		return o.data(value.Objects{Shape: x.Shape, Items: x.Items}, depth)
	case value.StringColumn:
		return o.strings(x.Offsets, x.Data)
	case value.RangeIndex:
		return o.arange(x)
	case value.DatetimeColumn:
		return o.times(x.Values, x.Zone)
	case value.PeriodColumn:
		return o.integers(x.Ordinals, func(ordinal int64) bool { return ordinal == tensor.NaT })
	case value.NullableColumn:
		return o.masked(x.Values, x.Mask)
	case value.CategoricalColumn:
		return o.categorical(x, depth)
	case value.IntervalColumn:
		return o.intervals(x, depth)
	case value.SparseColumn:
		return o.sparse(x, depth)
	case value.Named:
		return nil, fmt.Errorf("a %.80q is not a pandas column", x.Name)
	}
	if t, err := decode.ValueOf(x).Tensor(); err == nil { // a slice, in a frame made by hand
		return o.tensor(t)
	}
	return nil, fmt.Errorf("a %T is not a pandas column", x)
}

// joined returns any column in one piece.
func (o *opener) joined(x any, depth int) (arrow.ArrayData, error) {
	chunked, err := o.column(x, depth+1)
	if err != nil {
		return nil, err
	}
	arr, err := onlyChunk(chunked.DataType(), chunked.Chunks())
	if errors.Is(err, errChunks) {
		if err = o.budget.SpendEach(chunked.Len(), 8); err == nil {
			arr, err = array.Concatenate(chunked.Chunks(), memory.DefaultAllocator)
		}
	}
	if err != nil {
		return nil, err
	}
	return arr.Data(), nil
}

func (o *opener) arange(r value.RangeIndex) (arrow.ArrayData, error) {
	if err := r.Validate(); err != nil {
		return nil, format.Corrupt("%w", err)
	}
	xs, err := format.Make[int64](o.budget, r.Len(), 8)
	if err != nil {
		return nil, err
	}
	for i := range xs {
		xs[i] = r.Start + int64(i)*r.Step
	}
	return flat(arrow.PrimitiveTypes.Int64, len(xs), mem.Bytes(xs)), nil
}

func (o *opener) masked(values, mask *tensor.Tensor) (arrow.ArrayData, error) {
	data, err := o.tensor(values)
	if err != nil {
		return nil, err
	}
	missing, err := o.raw(mask, tensor.Bool)
	if err != nil {
		return nil, err
	}
	if len(missing) != data.Len() {
		return nil, format.Corrupt("%d values have a mask of %d", data.Len(), len(missing))
	}
	return withNulls(data, func(i int) bool { return missing[i] != 0 }), nil
}

func structOf(fields []arrow.Field, children []arrow.ArrayData) (arrow.ArrayData, error) {
	rows := children[0].Len()
	if slices.ContainsFunc(children, func(child arrow.ArrayData) bool { return child.Len() != rows }) {
		return nil, format.Corrupt("the parts of a column differ in length")
	}
	return array.NewData(arrow.StructOf(fields...), rows, []*memory.Buffer{nil}, children, 0, 0), nil
}

func pair(firstName string, first arrow.ArrayData, secondName string, second arrow.ArrayData) (arrow.ArrayData, error) {
	return structOf([]arrow.Field{
		{Name: firstName, Type: first.DataType(), Nullable: true}, {Name: secondName, Type: second.DataType(), Nullable: true},
	}, []arrow.ArrayData{first, second})
}

func (o *opener) intervals(c value.IntervalColumn, depth int) (arrow.ArrayData, error) {
	left, err := o.joined(c.Left, depth)
	if err != nil {
		return nil, err
	}
	right, err := o.joined(c.Right, depth)
	if err != nil {
		return nil, err
	}
	data, err := pair("left", left, "right", right)
	if err == nil {
		err = o.budget.Spend(int64(data.Len()))
	}
	if err != nil {
		return nil, err
	}
	ends := array.MakeFromData(left)
	return withNulls(data, func(i int) bool {
		x, _ := number(ends, i)
		return ends.IsNull(i) || isNaN(x)
	}), nil
}

func (o *opener) sparse(c value.SparseColumn, depth int) (arrow.ArrayData, error) {
	raw, err := o.raw(c.Positions, native(tensor.Int64))
	if err != nil {
		return nil, err
	}
	positions, last := arrow.GetData[int64](raw), int64(-1)
	for _, at := range positions {
		if at <= last || at >= c.Length {
			return nil, format.Corrupt("the positions in a sparse column of %d rows do not ascend within it", c.Length)
		}
		last = at
	}
	if c.Length < 0 || c.Length > math.MaxInt32 {
		return nil, format.Corrupt("a sparse column cannot have %d rows", c.Length)
	}
	switch values := c.Values.(type) {
	case value.Objects:
		if len(values.Items) == len(positions) {
			if err := o.budget.SpendEach(int(c.Length), itemCost); err != nil {
				return nil, err
			}
			return o.objects(scatter(int(c.Length), []any{c.Fill}, positions, values.Items), depth)
		}
	case *tensor.Tensor:
		if values != nil && values.Len() == len(positions) {
			return o.denseTensor(c, positions, values)
		}
	}
	return nil, format.Corrupt("a sparse column does not have a value for each of its %d positions", len(positions))
}

// scatter returns n copies of fill, with values in place of those at positions.
func scatter[T any](n int, fill []T, positions []int64, values []T) []T {
	out := slices.Repeat(fill, n)
	for i, at := range positions {
		copy(out[int(at)*len(fill):], values[i*len(fill):][:len(fill)])
	}
	return out
}

func (o *opener) denseTensor(c value.SparseColumn, positions []int64, values *tensor.Tensor) (arrow.ArrayData, error) {
	dtype := native(values.DType())
	raw, err := o.raw(values, dtype)
	if err == nil {
		err = o.budget.SpendEach(int(c.Length), uintptr(dtype.Size()+1))
	}
	if err != nil {
		return nil, err
	}
	fill := make([]byte, dtype.Size())
	null := isMissing(c.Fill) || isNaN(c.Fill) && dtype.Kind() != tensor.KindFloat
	if !null {
		one, err := tensorOf(c.Fill)
		if err == nil {
			err = one.ConvertTo(fill, dtype)
		}
		if err != nil {
			return nil, fmt.Errorf("the fill of a sparse column: %w", err)
		}
	}
	dense, err := tensor.FromBytes(scatter(int(c.Length), fill, positions, raw), dtype, []int{int(c.Length)}, tensor.C)
	if err != nil {
		return nil, err
	}
	data, err := o.tensor(dense)
	if err != nil || !null {
		return data, err
	}
	missing := scatter(int(c.Length), []bool{true}, positions, make([]bool, len(positions)))
	return withNulls(data, func(i int) bool { return missing[i] }), nil
}

// tensorOf returns a scalar as a tensor of one element.
func tensorOf(x any) (*tensor.Tensor, error) {
	switch x := x.(type) {
	case bool:
		return tensor.New([]bool{x})
	case int64:
		return tensor.New([]int64{x})
	case float64:
		return tensor.New([]float64{x})
	case complex128:
		return tensor.New([]complex128{x})
	case value.Scalar:
		return x.Tensor()
	}
	return nil, fmt.Errorf("a %T is not a number", x)
}
