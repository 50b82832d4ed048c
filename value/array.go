package value

import (
	"errors"
	"fmt"
	"slices"

	"github.com/offband-format/offband/tensor"
)

func init() {
	Register[Objects]("numpy.objects")
	Register[Strings]("numpy.strings")
	Register[Masked]("numpy.masked")
	Register[Sparse]("scipy.sparse")
	Register[Torch]("torch.tensor")
}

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
	if o.Order != "C" && o.Order != "F" {
		return fmt.Errorf("order is %q, not C or F", o.Order)
	}
	count := 1.0 // cannot overflow, and is exact for any length that a slice can have
	for _, size := range o.Shape {
		count *= float64(size)
	}
	negative := slices.ContainsFunc(o.Shape, func(size int) bool { return size < 0 })
	if negative || len(o.Shape) > 64 || count != float64(len(o.Items)) {
		return fmt.Errorf("%d items do not fill shape %v", len(o.Items), o.Shape)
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
	var shape []int
	switch data := m.Data.(type) {
	case *tensor.Tensor:
		if data == nil {
			return errors.New("the data is missing")
		}
		shape = data.Shape()
	case Objects:
		shape = data.Shape
	case Strings:
		shape = data.Shape
	case Named:
		return nil
	default:
		return errors.New("the data is not an array")
	}
	if m.Mask != nil && !slices.Equal(m.Mask.Shape(), shape) {
		return fmt.Errorf("the mask has shape %v and the data %v", m.Mask.Shape(), shape)
	}
	return nil
}

// Sparse is a scipy sparse array or matrix.
type Sparse struct {
	// Format is csr, csc, bsr, coo, dia, lil (held as csr) or dok (held as coo).
	Format string `offband:"format"`
	// Matrix is true for scipy's matrix classes, false for its arrays.
	Matrix bool           `offband:"matrix"`
	Shape  []int64        `offband:"shape,list"`
	Data   *tensor.Tensor `offband:"data"`
	// Indices holds the indices and index pointers of csr, csc and bsr, the
	// coordinates on each axis of coo, or the offsets of dia.
	Indices []*tensor.Tensor `offband:"indices"`
}

// Validate reports whether the fields agree. It does not read the indices.
func (s Sparse) Validate() error {
	parts := map[string]int{"csr": 2, "csc": 2, "bsr": 2, "lil": 2, "coo": len(s.Shape), "dok": len(s.Shape), "dia": 1}
	want, ok := parts[s.Format]
	if !ok {
		return fmt.Errorf("unknown sparse format %q", s.Format)
	}
	if s.Data == nil || len(s.Indices) != want || slices.Contains(s.Indices, nil) {
		return fmt.Errorf("format %s needs data and %d index tensors", s.Format, want)
	}
	return nil
}

// Torch is a torch tensor or Parameter. It also unmarshals wherever a plain
// tensor does.
type Torch struct {
	Data         *tensor.Tensor `offband:"data"`
	RequiresGrad bool           `offband:"requires_grad"`
	Parameter    bool           `offband:"parameter"`
}

// Validate reports whether the fields agree.
func (t Torch) Validate() error {
	if t.Data == nil {
		return errors.New("the data is missing")
	}
	return nil
}

// Arrow is pyarrow or polars data, still unopened. Package table opens it.
type Arrow struct {
	// Name says which type Python gives it: "arrow.table", "arrow.batch",
	// "arrow.chunked", "arrow.array", "arrow.schema", "polars.frame" or
	// "polars.series".
	Name string
	// Stream is the bytes of an Arrow IPC stream.
	Stream *tensor.Tensor
}
