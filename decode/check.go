package decode

import (
	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// checkNamed checks a standard name that has no Go type of its own.
func checkNamed(n value.Named) error {
	if err := n.Validate(); err != nil {
		return format.Corrupt("%s: %w", n.Name, err)
	}
	if n.Name != "msgpack.ext" {
		return nil
	}
	if parts, _ := n.Value.([]any); len(parts) == 2 {
		code, isInt := parts[0].(int64)
		data, isBytes := parts[1].([]byte)
		if isInt && isBytes && (0 <= code && code <= 127 || code == -1 && isTimestamp(data)) {
			return nil
		}
	}
	return format.Corrupt("the name %s is not over a valid type and payload", n.Name)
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
