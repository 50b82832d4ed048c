package value

import (
	"errors"
	"fmt"
	"slices"

	"github.com/offband-format/offband/tensor"
)

// Scalar is a numpy scalar, such as np.float32(1.5). It also unmarshals into
// plain Go numbers, strings and times.
type Scalar struct {
	DType tensor.DType
	// Bytes is the one element, as an array would store it.
	Bytes []byte
}

// Tensor returns the scalar as a tensor with no axes.
func (s Scalar) Tensor() (*tensor.Tensor, error) {
	return tensor.FromBytes(s.Bytes, s.DType, []int{}, tensor.C)
}

// Objects is a numpy array of dtype object.
type Objects struct {
	Shape []int `offband:"shape,list"`
	// Order is "C" or "F": how Python lays the array out in memory.
	Order string `offband:"order"`
	// Items is in C order, whatever Order says.
	Items []any `offband:"items"`
}

// Validate reports whether the fields agree.
func (o Objects) Validate() error {
	if err := checkOrder(o.Order); err != nil {
		return err
	}
	count := 1.0 // cannot overflow, and is exact for any length that a slice can have
	for _, size := range o.Shape {
		count *= float64(size)
	}
	negative := slices.ContainsFunc(o.Shape, func(size int) bool { return size < 0 })
	if negative || len(o.Shape) > tensor.MaxRank || count != float64(len(o.Items)) {
		return fmt.Errorf("%d items do not fill shape %v", len(o.Items), o.Shape)
	}
	return nil
}

func checkOrder(order string) error {
	if order != "C" && order != "F" {
		return fmt.Errorf("order is %.64q, not C or F", order)
	}
	return nil
}

// shapeOf returns the shape of what Python holds in a plain ndarray.
func shapeOf(array any) (shape []int, ok bool) {
	switch array := array.(type) {
	case *tensor.Tensor:
		if array != nil {
			return array.Shape(), true
		}
	case Objects:
		return array.Shape, true
	case Strings:
		return array.Shape, true
	case Records:
		return array.Shape, true
	}
	return nil, false
}

// Validate checks the value under numpy's names that have no Go type. Under any
// other name, any value passes.
func (n Named) Validate() error {
	switch shape, isArray := shapeOf(n.Value); {
	case n.Name == "numpy.masked_constant" && n.Value != nil:
		return errors.New("the value is not nil")
	case n.Name == "numpy.recarray" && !isArray:
		return errors.New("the value is not an array")
	case n.Name == "numpy.matrix" && len(shape) != 2:
		return errors.New("the value is not an array with two axes")
	}
	return nil
}

// Strings is a numpy array of StringDType.
type Strings struct {
	Shape []int  `offband:"shape,list"`
	Order string `offband:"order"`
	// Items holds strings in C order, and nil for missing ones.
	Items  []any `offband:"items"`
	Coerce bool  `offband:"coerce"`
	// Missing is empty, or holds the value that Python shows for a missing string.
	Missing []any `offband:"missing"`
}

// Validate reports whether the fields agree.
func (s Strings) Validate() error {
	if len(s.Missing) > 1 {
		return errors.New("more than one value stands for a missing string")
	}
	for i, item := range s.Items {
		if _, ok := item.(string); !ok && (item != nil || len(s.Missing) == 0) {
			return fmt.Errorf("item %d is not a string", i)
		}
	}
	return Objects{s.Shape, s.Order, s.Items}.Validate()
}

// Masked is a numpy masked array. Elements of Data under the mask mean nothing.
type Masked struct {
	// Data is a *tensor.Tensor or another kind of array.
	Data any `offband:"data"`
	// Mask is true where an element is missing, or nil if none is.
	Mask *tensor.Tensor `offband:"mask"`
	// Fill is an array with no axes, or nil for numpy's default.
	Fill any  `offband:"fill"`
	Hard bool `offband:"hard"`
}

// Validate reports whether the fields agree.
func (m Masked) Validate() error {
	data := m.Data
	if n, ok := data.(Named); ok && (n.Name == "numpy.matrix" || n.Name == "numpy.recarray") {
		data = n.Value
	}
	shape, ok := shapeOf(data)
	if !ok {
		return errors.New("the data is not an array")
	}
	if axes, ok := shapeOf(m.Fill); m.Fill != nil && (!ok || len(axes) > 0) {
		return errors.New("the fill value is not an array with no axes")
	}
	if m.Mask == nil {
		return nil
	}
	if !slices.Equal(m.Mask.Shape(), shape) {
		return fmt.Errorf("the mask has shape %v and the data %v", m.Mask.Shape(), shape)
	}
	d, err := dtypeOf(data, 1)
	if err == nil && !masks(m.Mask.DType(), d) {
		err = fmt.Errorf("the mask is of %s, not of a bool for each value", m.Mask.DType().Name())
	}
	return err
}

// masks reports whether mask has a bool for each part of an element of data.
func masks(mask, data tensor.DType) bool {
	if data.Kind() != tensor.KindRecord {
		return mask == tensor.Bool
	}
	end := 0
	return mask.Kind() == tensor.KindRecord && slices.EqualFunc(mask.Fields(), data.Fields(), func(m, d tensor.Field) bool {
		start := end
		end += m.Size()
		return m.Name == d.Name && m.Offset == start && slices.Equal(m.Shape, d.Shape) && masks(m.DType, d.DType)
	}) && end == mask.Size()
}

// Torch is a torch tensor or Parameter. It also unmarshals wherever a plain
// tensor does.
type Torch struct {
	Data         *tensor.Tensor `offband:"data"`
	RequiresGrad bool           `offband:"requires_grad"`
	Parameter    bool           `offband:"parameter"`
	// Metadata is set in one tensor of a state dict, to that dict's _metadata.
	Metadata any `offband:"metadata,omitempty"`
	// Attributes are those that Python had set on a tensor in one of torch's own files.
	Attributes any `offband:"attributes,omitempty"`
}

// Validate reports whether the fields agree.
func (t Torch) Validate() error {
	if t.Data == nil {
		return errors.New("the data is missing")
	}
	return nil
}
