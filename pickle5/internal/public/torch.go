package public

import (
	"slices"
	"strconv"
	"strings"

	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

var dtypes = strings.Fields(`bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 bfloat16 float16 float32 float64
	complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu
	float4_e2m1fn_x2 qint8 qint32 quint8 quint4x2 quint2x4`)

// IsTorchDType reports whether torch has a dtype of that name.
func IsTorchDType(name string) bool { return slices.Contains(dtypes, name) }

func size(m *vm.Machine, o *vm.Object) any {
	sizes := []any{}
	for _, x := range want.List(m, want.Args(o, 1, 1)[0], "the sizes") {
		sizes = append(sizes, want.Int64(x, "a size"))
	}
	return value.Named{Name: "torch.size", Value: sizes}
}

func device(_ *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 1, 2)
	name := want.Text(args[0], "the device")
	if len(args) == 2 {
		name += ":" + strconv.Itoa(want.Int(args[1], "the index"))
	}
	return value.Named{Name: "torch.device", Value: name}
}

func fromNumpy(_ *vm.Machine, o *vm.Object) any {
	return value.Torch{Data: want.As[*tensor.Tensor](want.Args(o, 1, 1)[0], "the array")}
}

// view reads a tensor of a dtype that numpy lacks.
func view(_ *vm.Machine, o *vm.Object) any {
	args := want.Args(o, 2, 2)
	bits := want.As[value.Torch](args[0], "the tensor").Data
	dtype := want.OK(tensor.ParseDType(want.Text(want.As[value.Named](args[1], "the dtype").Value, "the dtype")))
	return value.Torch{Data: want.OK(bits.Reinterpret(dtype))}
}

func gradient(parameter bool) want.Func {
	return func(_ *vm.Machine, o *vm.Object) any {
		args := want.Args(o, 2, 2)
		t := want.As[value.Torch](args[0], "the tensor")
		t.RequiresGrad, t.Parameter = want.Bool(args[1], "requires_grad"), parameter
		return t
	}
}
