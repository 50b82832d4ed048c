package table

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func (o *opener) categorical(c value.CategoricalColumn, depth int) (arrow.ArrayData, error) {
	parts, err := levels(c.Categories)
	if err != nil {
		return nil, err
	}
	if inner, ok := parts[0].values.(value.CategoricalColumn); ok && len(parts) == 1 && depth < maxNesting {
		if inner.Codes, err = o.compose(c.Codes, inner.Codes); err != nil {
			return nil, err
		}
		return o.categorical(inner, depth+1)
	}
	fields, children := make([]arrow.Field, len(parts)), make([]arrow.ArrayData, len(parts))
	for i, part := range parts {
		if children[i], err = o.joined(part.values, depth); err != nil {
			return nil, err
		}
		fields[i] = arrow.Field{Name: label(part.label), Type: children[i].DataType(), Nullable: true}
	}
	categories := children[0]
	if len(parts) > 1 || categories.DataType().ID() == arrow.DICTIONARY { // Arrow has no dictionary of a dictionary
		if categories, err = structOf(fields, children); err != nil {
			return nil, err
		}
	}
	var wrong error
	codes, err := o.integers(c.Codes, func(code int64) bool {
		if code < -1 || code >= int64(categories.Len()) {
			wrong = badCode(code, categories.Len())
		}
		return code < 0
	})
	if err = errors.Join(err, wrong); err != nil {
		return nil, err
	}
	dt := &arrow.DictionaryType{IndexType: codes.DataType(), ValueType: categories.DataType(), Ordered: c.Ordered}
	return array.NewDataWithDictionary(dt, codes.Len(), codes.Buffers(), codes.NullN(), 0, categories.(*array.Data)), nil
}

// compose returns the codes of a column whose categories have the codes inner. A
// groupby on a categorical makes such a level.
func (o *opener) compose(outer, inner *tensor.Tensor) (*tensor.Tensor, error) {
	var lists [2][]int64
	for i, t := range [...]*tensor.Tensor{outer, inner} {
		b, err := o.raw(t, native(tensor.Int64))
		if err != nil {
			return nil, err
		}
		lists[i] = arrow.GetData[int64](b)
	}
	codes := slices.Clone(lists[0])
	for i, code := range codes {
		if code < -1 || code >= int64(len(lists[1])) {
			return nil, badCode(code, len(lists[1]))
		} else if code >= 0 {
			codes[i] = lists[1][code]
		}
	}
	return tensor.New(codes)
}

func badCode(code int64, categories int) error {
	return format.Corrupt("the code %d is not from -1 to %d", code, categories-1)
}
