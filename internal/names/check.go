package names

import (
	"encoding/binary"
	"slices"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Check checks the value under a name that has no Go type of its own.
func Check(n value.Named) error {
	if err := n.Validate(); err != nil {
		return format.Corrupt("%s: %w", n.Name, err)
	}
	if valid := Of(n.Name).valid; valid != nil && !valid(n.Value) {
		return format.Corrupt("the name %s is not over a valid type of value", n.Name)
	}
	return nil
}

func isExt(x any) bool {
	items, _ := x.([]any)
	if len(items) != 2 {
		return false
	}
	code, isInt := items[0].(int64)
	data, isBytes := items[1].([]byte)
	return isInt && isBytes && (0 <= code && code <= 127 || code == -1 && IsTimestamp(data))
}

// IsTimestamp reports whether b is the data of MessagePack's ext of type -1.
func IsTimestamp(b []byte) bool {
	return len(b) == 4 || (len(b) == 8 && binary.BigEndian.Uint32(b)>>2 < 1e9) ||
		(len(b) == 12 && binary.BigEndian.Uint32(b) < 1e9)
}

func isPickle(x any) bool {
	items, _ := x.([]any)
	return len(items) == 2 && is[[]byte](items[0]) && isListOf[*tensor.Tensor](items[1])
}

func isPickledItem(x any) bool {
	items, _ := x.([]any)
	if len(items) != 3 {
		return false
	}
	index, isInt := items[0].(int64)
	data, isTensor := items[1].(*tensor.Tensor)
	return isInt && index >= 0 && isTensor && data.DType() == tensor.Uint8 && len(data.Shape()) == 1 &&
		isListOf[*tensor.Tensor](items[2])
}

func isRef(x any) bool {
	parts, _ := x.(value.Dict)
	address, _ := parts.Get("address")
	id, _ := parts.Get("id")
	return is[string](address) && is[string](id)
}

func is[T any](x any) bool {
	_, ok := x.(T)
	return ok
}

func isListOf[T any](x any) bool {
	items, ok := x.([]any)
	return ok && !slices.ContainsFunc(items, func(item any) bool { return !is[T](item) })
}

// CheckSparse reads every index of s. It pays first, as many matrices could share
// their indices.
func CheckSparse(s value.Sparse, budget *format.Budget) error {
	for _, t := range s.Indices {
		if err := budget.Spend(int64(t.Size())); err != nil {
			return err
		}
	}
	if err := s.CheckIndices(); err != nil {
		return format.Corrupt("scipy.sparse: %w", err)
	}
	return nil
}
