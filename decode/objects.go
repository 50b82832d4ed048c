package decode

import (
	"fmt"

	"github.com/offband-format/offband/internal/records"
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

// recordRows moves from a numpy.records to an array of objects, each a dict.
func (r *reader) recordRows() error {
	x, err := r.natural()
	if err != nil {
		return err
	}
	rows, err := records.Rows(x.(value.Records), &r.budget)
	if err != nil {
		return err
	}
	return r.native(rows)
}

// recordFields moves from a numpy.records to the map of its fields' arrays. It
// reads all of the value, so that whatever follows comes next.
func (r *reader) recordFields() error {
	x, err := r.natural()
	if err != nil {
		return err
	}
	return r.native(x.(value.Records).Fields)
}

func (t *token) isRecords() bool { return t.Type == namedType && t.name() == "numpy.records" }
