package tensor_test

import (
	"encoding/hex"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
)

// fromHex returns a 1-D tensor at an odd address.
func fromHex(spelling, digits string) *tensor.Tensor {
	d, data := dtype(spelling), Must(hex.DecodeString(digits))
	odd := append(mem.Aligned(len(data) + 1)[1:1], data...)
	return Must(tensor.FromBytes(odd, d, []int{len(data) / d.Size()}, tensor.C))
}

func one[T tensor.Element](x T) *tensor.Tensor { return Must(tensor.New([]T{x})) }

func counts(spelling string, n int64) *tensor.Tensor {
	return Must(one(n).Reinterpret(dtype(spelling).WithByteOrder(!mem.LittleEndian)))
}

func TestViewSharesMemoryOrSaysWhyNot(t *testing.T) {
	xs := []float32{1, 2, 3, 4}
	m := Must(tensor.New(xs, 2, 2))
	assert.Same(t, &xs[2], &Must(tensor.View[float32](Must(m.Index(1))))[0])
	assert.Equal(t, []bool{true}, Must(tensor.View[bool](one(true))))
	for cause, err := range map[string]error{
		"its dtype is another":   errOf(tensor.View[int32](m)),
		"as []uint16: its dtype": errOf(tensor.View[uint16](one(tensor.F16(0)))),
		"byte order":             errOf(tensor.View[float32](Must(m.Reinterpret(tensor.Float32.WithByteOrder(mem.LittleEndian))))),
		"Fortran order":          errOf(tensor.View[float32](Must(m.Transpose()))),
		"not next to each other": errOf(tensor.View[float32](Must(m.Slice(1, 0, 1, 1)))),
		"not aligned":            errOf(tensor.View[float32](fromHex(m.DType().String(), "00000000"))),
		"other than 0 and 1":     errOf(tensor.View[bool](fromHex("|b1", "0102"))),
	} {
		assert.ErrorContains(t, err, cause)
	}
	assert.Equal(t, []byte{0, 1, 1}, mem.Bytes(Must(tensor.Values[bool](fromHex("|b1", "000102")))))
}

func TestEveryDTypeReadsTheSameOnEveryHost(t *testing.T) {
	for _, c := range []struct {
		dtype, hex string
		want       any
	}{
		{"|b1", "02", true},
		{"|i1", "fe", int64(-2)},
		{"<i2", "feff", int64(-2)},
		{">i4", "fffffffe", int64(-2)},
		{">i8", "8000000000000000", int64(math.MinInt64)},
		{">u2", "0102", uint64(258)},
		{"<u4", "02010000", uint64(258)},
		{"<u8", "feffffffffffffff", uint64(math.MaxUint64 - 1)},
		{"<f2", "00be", -1.5},
		{">f2", "be00", -1.5},
		{"bfloat16", "c0bf", -1.5},
		{"float8_e4m3fn", "7e", 448.0},
		{"float8_e5m2", "fc", math.Inf(-1)},
		{"float8_e8m0fnu", "80", 2.0},
		{">f4", "bfc00000", -1.5},
		{"<f8", "000000000000f8bf", -1.5},
		{"<f16", "00000000000000c0ffbf010203040506", -1.5},
		{">f16", "060504030201bfffc000000000000000", -1.5},
		{"<f16", "0000000000000080ff7f000000000000", math.Inf(1)},
		{"<f16", "0000000000000080cd3b000000000000", math.SmallestNonzeroFloat64},
		{">c8", "3f80000040000000", 1 + 2i},
		{"<c16", "000000000000f03f0000000000000040", 1 + 2i},
		{">M8[M]", "fffffffffffffff3", time.Date(1968, 12, 1, 0, 0, 0, 0, time.UTC)},
		{"<M8[10ms]", "ffffffffffffffff", time.Unix(-1, 990e6).UTC()},
		{"<M8", "0000000000000080", nil},
		{">m8[h]", "fffffffffffffffe", -2 * time.Hour},
		{"|S4", "61006200", []byte("a\x00b")},
		{"|V2", "6100", []byte("a\x00")},
		{"<U3", "e90000000001000000000000", "éĀ"},
		{">U3", "000000e90000010000000000", "éĀ"},
	} {
		x := fromHex(c.dtype, c.hex)
		assert.Equal(t, c.want, Must(x.At(0)), c.dtype)
		switch want := c.want.(type) {
		case int64:
			assert.Equal(t, []int64{want}, Must(tensor.Values[int64](x)), c.dtype)
		case uint64:
			assert.Equal(t, []uint64{want}, Must(tensor.Values[uint64](x)), c.dtype)
		case float64:
			assert.Equal(t, []float64{want}, Must(tensor.Values[float64](x)), c.dtype)
			assert.Equal(t, []float32{float32(want)}, Must(tensor.Values[float32](x)), c.dtype)
			assert.Equal(t, float32(want), Must(tensor.Values[tensor.BF16](x))[0].Float32(), c.dtype)
		case complex128:
			assert.Equal(t, []complex64{complex64(want)}, Must(tensor.Values[complex64](x)), c.dtype)
		case time.Time:
			assert.Equal(t, []time.Time{want}, Must(tensor.Times(x)), c.dtype)
		case time.Duration:
			assert.Equal(t, []time.Duration{want}, Must(tensor.Values[time.Duration](x)), c.dtype)
		case string:
			assert.Equal(t, []string{want}, Must(tensor.Strings(x)), c.dtype)
		}
	}
}

func TestSmallIntegersConvertBetweenAllNumbers(t *testing.T) {
	numbers := []string{"|b1", "|i1", "<i2", ">i4", "<i8", "|u1", ">u2", "<u4", ">u8", ">f2", "bfloat16", "float8_e5m2fnuz", "<f4", ">f8", "<c8", ">c16"}
	convert := func(x *tensor.Tensor, to tensor.DType) *tensor.Tensor {
		out := mem.Aligned(x.Len() * to.Size())
		require.NoError(t, x.ConvertTo(out, to))
		return Must(tensor.FromBytes(out, to, x.Shape(), tensor.C))
	}
	for _, from := range numbers {
		for _, to := range numbers {
			x := convert(convert(Must(tensor.New([]int{1, 0, 1})), dtype(from)), dtype(to))
			assert.Equal(t, []int{1, 0, 1}, Must(tensor.Values[int](x)), "%s to %s", from, to)
		}
	}
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	for cause, err := range map[string]error{
		"2 does not fit bool":                       errOf(tensor.Values[bool](one(2))),
		"-1 does not fit uint64":                    errOf(tensor.Values[uint64](one(-1))),
		"9223372036854775808 does not fit int64":    errOf(tensor.Values[int64](one(uint64(1 << 63)))),
		"9.223372036854776e+18 does not fit int64":  errOf(tensor.Values[int64](one(0x1p63))),
		"e+19 does not fit uint64":                  errOf(tensor.Values[uint64](one(0x1p64))),
		"2.5 does not fit int8":                     errOf(tensor.Values[int8](one(2.5))),
		"NaN does not fit int32":                    errOf(tensor.Values[int32](one(math.NaN()))),
		"9223372036854775807 does not fit float64":  errOf(tensor.Values[float64](one(int64(math.MaxInt64)))),
		"18446744073709551615 does not fit float32": errOf(tensor.Values[float32](one(uint64(math.MaxUint64)))),
		"2049 does not fit float16":                 errOf(tensor.Values[tensor.F16](one(2049))),
		"1e+39 does not fit float32":                errOf(tensor.Values[complex64](one(1e39i))),
		"1e+300 does not fit bfloat16":              errOf(tensor.Values[tensor.BF16](one(1e300))),
		"+Inf does not fit float8_e4m3fn":           errOf(tensor.Values[tensor.F8E4M3FN](one(math.Inf(1)))),
		"(0+1i) is not a real number":               errOf(tensor.Values[float64](one(1i))),
		"beyond the range of float64":               errOf(tensor.Values[float32](fromHex("<f16", "0000000000000080fe7f000000000000"))),
		"datetime64[s] does not convert to int64":   errOf(tensor.Values[int64](counts("<M8[s]", 1))),
		"int64 does not convert to timedelta64":     errOf(tensor.Values[time.Duration](one(int64(1)))),
		"no fixed length":                           errOf(tensor.Values[time.Duration](counts("<m8[M]", 1))),
		"106752 is not a time.Duration":             errOf(tensor.Values[time.Duration](counts("<m8[D]", 106752))),
		"has no unit":                               errOf(counts("<m8", 1).At(0)),
		"fraction of a nanosecond":                  errOf(tensor.Times(counts("<M8[ps]", 1))),
		"[W] 9223372036854775807 is not a time":     errOf(tensor.Times(counts("<M8[W]", math.MaxInt64))),
		"[s] 9223372036854775807 is not a time":     errOf(tensor.Times(counts("<M8[s]", math.MaxInt64))),
		"[Y] -1099511627776 is not a time":          errOf(tensor.Times(counts("<M8[Y]", -1<<40))),
		"does not hold times":                       errOf(tensor.Times(one(1))),
		"does not hold strings":                     errOf(tensor.Strings(one(1))),
		"U+D800 is not a character":                 errOf(tensor.Strings(fromHex(">U1", "0000d800"))),
		"ends in NUL":                               errOf(tensor.FromStrings([]string{"a\x00"})),
		"does not fit datetime64[ns]":               errOf(tensor.FromTimes([]time.Time{time.Unix(1<<40, 0)})),
	} {
		assert.ErrorContains(t, err, cause)
	}
}

func TestTimesAndStringsRoundTrip(t *testing.T) {
	times := []time.Time{time.Unix(0, math.MinInt64+1).UTC(), {}, time.Unix(0, math.MaxInt64).UTC()}
	assert.Equal(t, times, Must(tensor.Times(Must(tensor.FromTimes(times, 3, 1)))))
	assert.Equal(t, []time.Duration{tensor.NaT}, Must(tensor.Values[time.Duration](counts("<m8[s]", tensor.NaT))))
	assert.Equal(t, time.Duration(-math.MaxInt64), Must(counts("<m8[ns]", -math.MaxInt64).At(0)))

	texts := []string{"", "a\x00b", "日本語😀"}
	x := Must(tensor.FromStrings(texts))
	assert.Equal(t, "str[4][3]", x.String())
	assert.Equal(t, texts, Must(tensor.Strings(x)))
	assert.Equal(t, []string{"a", "bc"}, Must(tensor.Strings(fromHex("|S2", "61006263"))))
	assert.Equal(t, []string{"", ""}, Must(tensor.Strings(Must(tensor.FromBytes(nil, dtype("<U0"), []int{2}, tensor.C)))))
}

func checkSmallFloat[T tensor.SmallFloat](t *testing.T, largest float32) {
	var top float32
	for code := range 1 << (8 * tensor.DTypeOf[T]().Size()) {
		f := T(code).Float32()
		if back := tensor.Round[T](f); f == f && back != T(code) || f != f && back.Float32() == back.Float32() {
			t.Fatalf("%T %#x comes back as %#x", back, code, uint16(back))
		}
		if f < math.MaxFloat32 {
			top = max(top, f)
		}
	}
	assert.Equal(t, largest, top)
	assert.Equal(t, "0.5", fmt.Sprint(tensor.Round[T](0.5001)))
}

func TestSmallFloatsRoundTrip(t *testing.T) {
	checkSmallFloat[tensor.F16](t, 65504)
	checkSmallFloat[tensor.BF16](t, 0x1.fep127)
	checkSmallFloat[tensor.F8E4M3FN](t, 448)
	checkSmallFloat[tensor.F8E4M3FNUZ](t, 240)
	checkSmallFloat[tensor.F8E5M2](t, 57344)
	checkSmallFloat[tensor.F8E5M2FNUZ](t, 57344)
	checkSmallFloat[tensor.F8E8M0FNU](t, 0x1p127)
}

func BenchmarkConvertTo(b *testing.B) {
	const n = 1 << 23
	for _, pair := range [][2]string{
		{"bfloat16", "<f4"}, {"<f2", "<f4"}, {">f4", "<f4"}, {"<f4", "<f8"}, {"<f8", "<f4"}, {"<i8", "<i4"}, {"<i4", "<f8"}, {"|u1", "<f4"}, {"<f4", "bfloat16"}, {"<f4", "<f2"},
	} {
		from, to := dtype(pair[0]), dtype(pair[1])
		src, dst := mem.Aligned(n*from.Size()), mem.Aligned(n*to.Size())
		require.NoError(b, Must(tensor.FromStrides([]byte{100}, tensor.Uint8, []int{n}, []int{0}, 0)).ConvertTo(src, from))
		x := Must(tensor.FromBytes(src, from, []int{n}, tensor.C))
		b.Run(pair[0]+"-"+pair[1], func(b *testing.B) {
			b.SetBytes(n)
			for b.Loop() {
				require.NoError(b, x.ConvertTo(dst, to))
			}
		})
	}
}

func TestANilTensorIsAnError(t *testing.T) {
	var missing *tensor.Tensor
	for _, err := range []error{
		errOf(tensor.View[float32](missing)), errOf(tensor.Values[float32](missing)), tensor.CopyValues([]float32{}, missing),
		errOf(tensor.Strings(missing)), errOf(tensor.Times(missing)),
	} {
		require.ErrorContains(t, err, "the tensor is nil")
	}
}
