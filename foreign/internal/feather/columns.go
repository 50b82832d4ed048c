package feather

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign/internal/arrays"
	"github.com/offband-format/offband/internal/derive"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Columns returns a table as a dict of arrays. A column with no name is arr_0.
func Columns(v decode.Value) (value.Dict, error) {
	t, err := table.From(v)
	if err != nil {
		return nil, err
	}
	found, seen, budget := make(value.Dict, t.NumCols()), map[string]bool{}, v.Budget()
	for i := range found {
		name := cmp.Or(t.Column(i).Name(), "arr_0")
		if seen[name] {
			return nil, arrays.Refuse(v, fmt.Errorf("two columns have the name %.80q", name))
		}
		seen[name], found[i].Key = true, name
		if found[i].Value, err = asArray(v, t.Column(i), budget); err != nil {
			return nil, arrays.Refuse(v, ipc.InColumn(name, err))
		}
	}
	return found, nil
}

// asArray returns a column of source as a tensor if a dtype holds it exactly, and
// else as an array of objects.
func asArray(source decode.Value, c *arrow.Column, budget *format.Budget) (any, error) {
	frame, err := table.ToFrame(array.NewTable(arrow.NewSchema([]arrow.Field{c.Field()}, nil), []arrow.Column{*c}, -1), "")
	if err != nil {
		return nil, err
	}
	if t, ok := frame.Blocks[0].(*tensor.Tensor); ok {
		return t, budget.Spend(int64(t.Size()))
	}
	packed, err := table.Pack(c.Data())
	if err != nil {
		return nil, err
	}
	objects := value.Objects{Shape: []int{c.Len()}, Order: "C"}
	if err := budget.Spend(int64(packed.Stream.Size()) + 16*int64(c.Len())); err != nil {
		return nil, err
	}
	if err := derive.Value(source, packed).Unmarshal(&objects.Items); err != nil {
		return nil, err
	}
	if t := fixedText(objects.Items); t != nil {
		return t, budget.Spend(int64(t.Size()))
	}
	return objects, nil
}

// fixedText returns strings as numpy's text, which loads without pickle. It returns
// nil for other items, and where one long string would make the rest mostly padding.
func fixedText(items []any) *tensor.Tensor {
	const mostPadding = 64 // characters a row, on average
	texts, longest, total := make([]string, len(items)), 0, 0
	for i, item := range items {
		s, ok := item.(string)
		if !ok {
			return nil
		}
		texts[i], longest, total = s, max(longest, len(s)), total+len(s)
	}
	if len(items) > 0 && longest > total/len(items)+mostPadding {
		return nil
	}
	t, _ := tensor.FromStrings(texts) // nil if one ends in NUL
	return t
}
