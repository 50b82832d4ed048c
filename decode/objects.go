package decode

import (
	"fmt"

	"github.com/offband-format/offband/value"
)

// hasRowsOfObjects reports whether r is at an array of objects or strings that has several axes.
func (r *reader) hasRowsOfObjects() bool {
	if r.Type != namedType || (r.name() != "numpy.objects" && r.name() != "numpy.strings") {
		return false
	}
	shape := r.here().Get("shape")
	return shape.Kind() == KindList && shape.head.Bits > 1
}

// objectRows moves from such an array to a list of the arrays along its first axis.
func (r *reader) objectRows() error {
	x, err := r.natural()
	if err != nil {
		return err
	}
	array, ok := x.(value.Objects)
	if s, isStrings := x.(value.Strings); isStrings {
		array = value.Objects{Shape: s.Shape, Order: s.Order, Items: s.Items}
	} else if !ok {
		return fmt.Errorf("a %T has no rows", x)
	}
	if err := r.budget.SpendEach(array.Shape[0], 4*anySize); err != nil {
		return err
	}
	rows := make([]any, array.Shape[0])
	for i := range rows {
		n := len(array.Items) / len(rows)
		rows[i] = value.Objects{Shape: array.Shape[1:], Order: "C", Items: array.Items[i*n:][:n:n]}
	}
	return r.native(rows)
}
