package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// columnCost is about what arrow-go allocates for a column, with its field.
const columnCost = 512

// A labelled is a column of a frame or a level of an index, still unopened.
type labelled struct{ label, values any }

// pandas returns a frame, series, index or column as a table.
func (o *opener) pandas(x any) (c ipc.Contents, err error) {
	var columns []labelled
	var index any
	switch x := x.(type) {
	case value.Frame:
		if columns, err = o.frameColumns(x); err != nil {
			return c, err
		}
		index = x.Index
	case value.Series:
		columns, index = []labelled{{x.Name, x.Values}}, x.Index
	case value.Index, value.RangeIndex, value.MultiIndex:
		if columns, err = levels(x); err != nil {
			return c, err
		}
		return o.assemble(columns, -1)
	default:
		if t, ok := x.(*tensor.Tensor); ok && len(t.Shape()) != 1 {
			return c, fmt.Errorf("a column needs a tensor with one axis, not %v", t)
		}
		return o.assemble([]labelled{{nil, x}}, -1)
	}
	if r, ok := index.(value.RangeIndex); ok && r.Name == nil && r.Start == 0 && r.Step == 1 {
		return o.assemble(columns, max(0, r.Stop))
	}
	labels, err := levels(index)
	if err != nil {
		return c, err
	}
	taken := map[string]bool{}
	for _, column := range columns {
		taken[label(column.label)] = true
	}
	for i, level := range labels {
		if level.label == nil || taken[label(level.label)] {
			level.label = fmt.Sprintf("__index_level_%d__", i) // as pyarrow names it
		}
		taken[label(level.label)] = true
		columns = append(columns, level)
	}
	return o.assemble(columns, -1)
}

// assemble opens columns that have that many rows, or as many as the first if rows is -1.
func (o *opener) assemble(columns []labelled, rows int64) (c ipc.Contents, err error) {
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		name := label(column.label)
		chunked, err := o.column(column.values, 0)
		if err != nil {
			return c, ipc.InColumn(name, err)
		}
		if rows < 0 {
			rows = int64(chunked.Len())
		}
		if int64(chunked.Len()) != rows {
			return c, format.Corrupt("column %.80q has %d rows, not %d", name, chunked.Len(), rows)
		}
		fields[i] = arrow.Field{Name: name, Type: chunked.DataType(), Nullable: true, Metadata: metadata(column.values)}
		c.Columns = append(c.Columns, chunked.Chunks())
	}
	c.Schema, c.Rows = arrow.NewSchema(fields, nil), max(0, rows)
	return c, nil
}

// metadata keeps what a column's Arrow type does not say.
func metadata(column any) arrow.Metadata {
	switch column := column.(type) {
	case value.PeriodColumn:
		freq, _ := column.Freq.(string)
		if offset, ok := column.Freq.(value.Offset); ok {
			freq = fmt.Sprintf("%d %s", offset.N, offset.Kind)
		}
		return arrow.NewMetadata([]string{"pandas.freq"}, []string{freq})
	case value.IntervalColumn:
		return arrow.NewMetadata([]string{"pandas.closed"}, []string{column.Closed})
	}
	return arrow.Metadata{}
}

func levels(index any) ([]labelled, error) {
	switch index := index.(type) {
	case value.Index:
		return []labelled{{index.Name, index.Values}}, nil
	case value.RangeIndex:
		return []labelled{{index.Name, index}}, nil
	case value.MultiIndex:
		if err := index.Validate(); err != nil {
			return nil, format.Corrupt("%w", err)
		}
		out := make([]labelled, len(index.Levels))
		for i, level := range index.Levels {
			out[i] = labelled{index.Names[i], value.CategoricalColumn{Codes: index.Codes[i], Categories: level}}
		}
		return out, nil
	case value.Named: // perhaps from a newer version
		return nil, fmt.Errorf("an index of type %.80q has no Arrow form", index.Name)
	}
	return nil, format.Corrupt("a %T is not a pandas index", index)
}

// frameColumns returns a frame's columns in order.
func (o *opener) frameColumns(f value.Frame) ([]labelled, error) {
	if err := f.Validate(); err != nil {
		return nil, format.Corrupt("%w", err)
	}
	var stored []any
	for _, block := range f.Blocks {
		columns, err := o.split(block)
		if err != nil {
			return nil, err
		}
		stored = append(stored, columns...)
	}
	labels, err := o.labels(f.Columns, len(stored))
	if err != nil {
		return nil, err
	}
	columns := make([]labelled, len(stored))
	for i, values := range stored {
		if f.Positions != nil {
			i = int(f.Positions[i])
		}
		columns[i] = labelled{labels[i], values}
	}
	return columns, nil
}

// split returns the columns in a block.
func (o *opener) split(block any) (columns []any, err error) {
	var shape []int
	switch block := block.(type) {
	case *tensor.Tensor:
		shape = block.Shape()
	case value.Objects:
		shape, err = block.Shape, block.Validate()
	}
	if len(shape) != 2 || err != nil {
		return []any{block}, err
	}
	columns, err = format.Make[any](o.budget, shape[0], columnCost)
	if err != nil {
		return nil, err
	}
	for i := range columns {
		if objects, ok := block.(value.Objects); ok {
			columns[i] = value.Objects{Shape: shape[1:], Order: "C", Items: objects.Items[i*shape[1]:][:shape[1]]}
		} else if columns[i], err = block.(*tensor.Tensor).Index(i); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// labels returns the items of an index, which must number count.
func (o *opener) labels(index any, count int) ([]any, error) {
	parts, err := levels(index)
	if err != nil {
		return nil, err
	}
	labels, cells := make([]any, count), cells{budget: o.budget}
	for _, part := range parts {
		items, err := o.items(part.values, &cells)
		if err != nil {
			return nil, fmt.Errorf("column labels: %w", err)
		}
		if len(items) != count {
			return nil, format.Corrupt("a frame has %d columns and %d labels for them", count, len(items))
		}
		for i, item := range items {
			if labels[i] = appendLevel(labels[i], item, len(parts)); !cells.spend(len(label(item))) {
				return nil, cells.err
			}
		}
	}
	return labels, cells.err
}

// items returns the rows of a column as Go values.
func (o *opener) items(column any, cells *cells) (items []any, err error) {
	if objects, ok := column.(value.Objects); ok {
		return objects.Items, nil
	}
	chunked, err := o.column(column, 0)
	if err != nil {
		return nil, err
	}
	if err := o.budget.SpendEach(chunked.Len(), itemCost); err != nil {
		return nil, err
	}
	for _, arr := range chunked.Chunks() {
		for i := range arr.Len() {
			items = append(items, cells.at(arr, i))
		}
	}
	return items, cells.err
}

func appendLevel(label, item any, levels int) any {
	if levels == 1 {
		return item
	}
	tuple, _ := label.(value.Tuple)
	return append(tuple, item)
}

// label returns a pandas label as the name of a field.
func label(x any) string {
	tuple, ok := x.(value.Tuple)
	if !ok {
		return simpleLabel(x)
	}
	parts := make([]string, len(tuple))
	for i, part := range tuple {
		parts[i] = fmt.Sprintf("%.200s", simpleLabel(part))
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func simpleLabel(x any) string {
	if s, ok := x.(value.Scalar); ok {
		x, _ = scalarItem(s)
	}
	switch x := x.(type) {
	case nil:
		return ""
	case string:
		return x
	case []byte:
		return strings.ToValidUTF8(string(x), "\uFFFD")
	case value.Decimal, bool, int64, uint64, float64, complex128, fmt.Stringer:
		return fmt.Sprint(x)
	case value.Timestamp:
		return wallClock(x.Instant()).String()
	case value.Dict: // an interval
		if len(x) == 2 && !slices.ContainsFunc(x, func(end value.Item) bool { _, ok := end.Value.(value.Dict); return ok }) {
			return label(value.Tuple{x[0].Value, x[1].Value})
		}
	}
	return fmt.Sprintf("%T", x) // it may be huge, or hold itself
}
