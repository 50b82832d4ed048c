package want

import (
	"encoding/binary"
	"math"

	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// Numbers expects items that are numbers of one dtype, and packs them in a tensor.
func Numbers(m *vm.Machine, dtype tensor.DType, items []any) *tensor.Tensor {
	m.Spend(int64(len(items)) * int64(dtype.Size()))
	data := make([]byte, 0, len(items)*dtype.Size()+8)
	for _, x := range items {
		if s, ok := x.(value.Scalar); ok {
			if s.DType.Equal(dtype) {
				data = append(data, s.Bytes...)
				continue
			}
			x = OK(OK(s.Tensor()).At())
		}
		data = appendNumber(data, dtype, x)
	}
	return OK(tensor.FromBytes(data, dtype, []int{len(items)}, tensor.C))
}

func appendNumber(data []byte, dtype tensor.DType, x any) []byte {
	That(!dtype.BigEndian(), "the dtype is big-endian")
	size := dtype.Size()
	switch kind := dtype.Kind(); {
	case kind == tensor.KindBool || kind == tensor.KindInt || kind == tensor.KindUint:
		bits, large := x.(uint64)
		switch spare := 64 - 8*size; {
		case kind == tensor.KindBool && Bool(x, "an item"):
			bits = 1
		case kind == tensor.KindInt:
			n := Int64(x, "an item")
			That(n<<spare>>spare == n, "an item does not fit the dtype")
			bits = uint64(n)
		case kind == tensor.KindUint:
			if !large {
				bits = uint64(Int64(x, "an item"))
			}
			That(bits<<spare>>spare == bits && (large || bits <= math.MaxInt64), "an item does not fit the dtype")
		}
		return binary.LittleEndian.AppendUint64(data, bits)[:len(data)+size]
	case dtype == tensor.Float32 || dtype == tensor.Float64:
		if n, ok := x.(int64); ok {
			x = float64(n)
		}
		return appendFloat(data, size, As[float64](x, "an item"))
	case dtype == tensor.Complex64 || dtype == tensor.Complex128:
		c := As[complex128](x, "an item")
		return appendFloat(appendFloat(data, size/2, real(c)), size/2, imag(c))
	}
	panic(Unexpected(x, "an item of dtype "+dtype.Name()))
}

func appendFloat(data []byte, size int, f float64) []byte {
	if size == 4 {
		return binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(f)))
	}
	return binary.LittleEndian.AppendUint64(data, math.Float64bits(f))
}
