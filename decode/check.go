package decode

import (
	"slices"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// checkNamed checks a standard name that has no Go type of its own.
func checkNamed(n value.Named) error {
	if err := n.Validate(); err != nil {
		return format.Corrupt("%s: %w", n.Name, err)
	}
	if !wellFormed(n) {
		return format.Corrupt("the name %s is not over a valid type of value", n.Name)
	}
	return nil
}

func wellFormed(n value.Named) bool {
	items, _ := n.Value.([]any)
	switch n.Name {
	case "msgpack.ext":
		if len(items) != 2 {
			return false
		}
		code, isInt := items[0].(int64)
		data, isBytes := items[1].([]byte)
		return isInt && isBytes && (0 <= code && code <= 127 || code == -1 && isTimestamp(data))
	case "pickle":
		return len(items) == 2 && is[[]byte](items[0]) && isListOf[*tensor.Tensor](items[1])
	case names.PickledItem:
		if len(items) != 3 {
			return false
		}
		index, isInt := items[0].(int64)
		data, isTensor := items[1].(*tensor.Tensor)
		return isInt && index >= 0 && isTensor && data.DType() == tensor.Uint8 && len(data.Shape()) == 1 &&
			isListOf[*tensor.Tensor](items[2])
	case "offband.ref":
		parts, _ := n.Value.(value.Dict)
		address, _ := parts.Get("address")
		id, _ := parts.Get("id")
		return is[string](address) && is[string](id)
	case "torch.size":
		return isListOf[int64](n.Value)
	case "numpy.type", "torch.dtype", "torch.device":
		return is[string](n.Value)
	}
	return true
}

func is[T any](x any) bool {
	_, ok := x.(T)
	return ok
}

func isListOf[T any](x any) bool {
	items, ok := x.([]any)
	return ok && !slices.ContainsFunc(items, func(item any) bool { return !is[T](item) })
}

// checkBuilt does what a type's own Validate has no budget for.
func (r *reader) checkBuilt(x any) error {
	switch x := x.(type) {
	case value.Sparse:
		if r.verifying {
			return names.CheckSparse(x, &r.budget)
		}
	case value.Masked:
		if x.Mask != nil { // Validate has walked its dtype, which a column spells once for all rows
			return r.budget.SpendEach(fieldCount(x.Mask.DType()), anySize)
		}
	}
	return nil
}

func fieldCount(d tensor.DType) (n int) {
	for _, f := range d.Fields() {
		n += 1 + fieldCount(f.DType)
	}
	return n
}
