package value

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/offband-format/offband/tensor"
)

// Records is a numpy record array that holds objects, such as the to_records
// of a pandas frame with strings. It unmarshals into a slice of structs, as a
// tensor of records does.
type Records struct {
	Shape []int  `offband:"shape,list"`
	Order string `offband:"order"`
	// Fields maps each name to a *tensor.Tensor, Objects or Records. Its shape is
	// Shape, followed by that of the field if it is a sub-array.
	Fields Dict `offband:"fields"`

	// The rest is how Python lays a record out. Titles is empty, or has a string
	// or nil for each field.
	Offsets  []int `offband:"offsets,list"`
	Titles   []any `offband:"titles"`
	ItemSize int64 `offband:"size"`
	Aligned  bool  `offband:"aligned"`
}

// objectSlot is the room that an object takes in a record.
var objectSlot, _ = tensor.ParseDType("|V8")

// Validate reports whether the fields agree.
func (r Records) Validate() error {
	_, err := r.DType()
	return err
}

// DType returns the layout of one record, with 8 opaque bytes for each object.
func (r Records) DType() (tensor.DType, error) { return r.dtype(1) }

func (r Records) dtype(depth int) (d tensor.DType, err error) {
	switch n := len(r.Fields); {
	case depth > 32: // r may hold itself
		return d, errors.New("records nest more than 32 deep")
	case n == 0 || len(r.Offsets) != n || len(r.Titles) != 0 && len(r.Titles) != n:
		return d, fmt.Errorf("there are %d fields, %d offsets and %d titles", n, len(r.Offsets), len(r.Titles))
	case r.ItemSize < 0 || r.ItemSize > math.MaxInt32:
		return d, fmt.Errorf("a record cannot have %d bytes", r.ItemSize)
	}
	if err := checkOrder(r.Order); err != nil {
		return d, err
	}
	fields := make([]tensor.Field, len(r.Fields))
	for i := range fields {
		if fields[i], err = r.field(i, depth); err != nil {
			return d, fmt.Errorf("field %d: %w", i, err)
		}
	}
	if d, err = tensor.NewRecord(fields, int(r.ItemSize), r.Aligned); err != nil {
		return d, err
	}
	slices.SortFunc(fields, func(a, b tensor.Field) int { return cmp.Or(a.Offset-b.Offset, a.Size()-b.Size()) })
	for i, f := range fields[1:] {
		if f.Offset < fields[i].Offset+fields[i].Size() {
			return d, fmt.Errorf("the fields %.64q and %.64q overlap", fields[i].Name, f.Name)
		}
	}
	return d, nil
}

func (r Records) field(i, depth int) (f tensor.Field, err error) {
	name, ok := r.Fields[i].Key.(string)
	if !ok {
		return f, errors.New("its name is not a string")
	}
	f.Name, f.Offset = name, r.Offsets[i]
	if len(r.Titles) > 0 && r.Titles[i] != nil {
		title, ok := r.Titles[i].(string)
		if f.Title = &title; !ok {
			return f, errors.New("its title is not a string")
		}
	}
	array := r.Fields[i].Value
	shape, ok := shapeOf(array)
	if _, isStrings := array.(Strings); !ok || isStrings || len(shape) < len(r.Shape) || !slices.Equal(shape[:len(r.Shape)], r.Shape) {
		return f, fmt.Errorf("it is not a tensor, objects or records whose shape starts with %v", r.Shape)
	}
	f.Shape = shape[len(r.Shape):]
	f.DType, err = dtypeOf(array, depth+1)
	return f, err
}

// dtypeOf returns the layout of an element of an array.
func dtypeOf(array any, depth int) (tensor.DType, error) {
	switch array := array.(type) {
	case *tensor.Tensor:
		return array.DType(), nil
	case Records:
		return array.dtype(depth)
	case Objects:
		return objectSlot, array.Validate()
	}
	return objectSlot, nil
}
