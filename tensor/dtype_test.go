package tensor_test

import (
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
)

// must is for calls whose failure is not what a test is about.
func errOf[T any](_ T, err error) error { return err }

func dtype(s string) tensor.DType { return Must(tensor.ParseDType(s)) }

func TestDTypeSpellings(t *testing.T) {
	for _, c := range []struct {
		spelling, name string
		kind           tensor.Kind
		size           int
	}{
		{"|b1", "bool", tensor.KindBool, 1},
		{"|i1", "int8", tensor.KindInt, 1},
		{">i2", "int16", tensor.KindInt, 2},
		{"<u8", "uint64", tensor.KindUint, 8},
		{"<f2", "float16", tensor.KindFloat, 2},
		{">f16", "float128", tensor.KindFloat, 16},
		{"<c32", "complex256", tensor.KindComplex, 32},
		{"<M8", "datetime64", tensor.KindDatetime, 8},
		{">M8[D]", "datetime64[D]", tensor.KindDatetime, 8},
		{"<m8[2147483647as]", "timedelta64[2147483647as]", tensor.KindTimedelta, 8},
		{"|S0", "bytes[0]", tensor.KindBytes, 0},
		{"<U0", "str[0]", tensor.KindUnicode, 0},
		{">U12", "str[12]", tensor.KindUnicode, 48},
		{"|V2147483647", "void[2147483647]", tensor.KindVoid, 1<<31 - 1},
		{"bfloat16", "bfloat16", tensor.KindFloat, 2},
		{"float8_e8m0fnu", "float8_e8m0fnu", tensor.KindFloat, 1},
	} {
		d := dtype(c.spelling)
		assert.Equal(t,
			[]any{c.spelling, c.name, c.kind, c.size, c.spelling[0] == '>'},
			[]any{d.String(), d.Name(), d.Kind(), d.Size(), d.BigEndian()})
	}
	assert.Equal(t, "invalid", tensor.DType{}.String())
	assert.Equal(t, "invalid", tensor.Kind(200).String())
}

func TestParseDTypeRefusesOtherSpellings(t *testing.T) {
	for _, s := range []string{
		"", "f4", "=f4", "|f4", "<i1", "<b1", "|b2", "<f3", "<f04", "<f4 ", "<i16", "<i99", "|f1", "<c4", "|O8", "|?1", "<S3", "|U3", "|S", "|S-1",
		"|S2147483648", "|S99999999999999999999", "<U536870912", "<M4", "<M8[]", "<M8[1s]", "<M8[0s]", "<M8[02s]", "<M8[s", "<M8s]",
		"<M8[B]", "<M8[2]", "<M8[2147483648s]", "float32", "float8_e3m4", ">bfloat16",
	} {
		assert.ErrorContains(t, errOf(tensor.ParseDType(s)), "unknown dtype "+strconv.Quote(s))
	}
}

func TestUnit(t *testing.T) {
	for spelling, want := range map[string][]any{"<M8[10ms]": {"ms", 10}, "<m8[Y]": {"Y", 1}, "<M8": {"", 1}, "bfloat16": {"", 0}} {
		name, multiplier := dtype(spelling).Unit()
		assert.Equal(t, want, []any{name, multiplier})
	}
}

func TestDTypeOf(t *testing.T) {
	type celsius float32
	for spelling, d := range map[string]tensor.DType{
		"|b1": tensor.DTypeOf[bool](), "|u1": tensor.DTypeOf[byte](), "<f4": tensor.DTypeOf[celsius](),
		"<i" + strconv.Itoa(strconv.IntSize/8): tensor.DTypeOf[int](), "<c16": tensor.DTypeOf[complex128](),
		"<f2": tensor.DTypeOf[tensor.F16](), "bfloat16": tensor.DTypeOf[tensor.BF16](),
		"float8_e5m2": tensor.DTypeOf[tensor.F8E5M2](), "<m8[ns]": tensor.DTypeOf[time.Duration](),
	} {
		assert.Equal(t, dtype(spelling).WithByteOrder(!mem.LittleEndian), d)
	}
	_, ok := tensor.DTypeFor(reflect.TypeFor[uintptr]())
	assert.False(t, ok)
}

func TestRecords(t *testing.T) {
	build := func(title string, aligned bool) tensor.DType {
		point := Must(tensor.NewRecord([]tensor.Field{{Name: "xy", DType: tensor.Int8, Shape: []int{2}}}, 2, false))
		return Must(tensor.NewRecord([]tensor.Field{
			{Name: "id", DType: dtype(">u2"), Title: &title},
			{Name: "the\npoint", DType: point, Offset: 3},
		}, 6, aligned))
	}
	d := build("key", true)
	assert.Equal(t, `{id uint16, "the\npoint" {xy int8[2]}}`, d.String())
	assert.True(t, d.Aligned())
	assert.Len(t, d.Fields(), 2)
	assert.Nil(t, tensor.Int8.Fields())
	assert.True(t, d.Equal(build("key", true)))
	assert.False(t, d.Equal(build("other", true)))
	assert.False(t, d.Equal(build("key", false)))
	assert.False(t, d.Equal(dtype("|V6")))

	rows := Must(tensor.FromBytes([]byte{1, 2, 0, 3, 4, 0, 0, 9, 0, 5, 6, 0}, d, []int{2}, tensor.C))
	assert.Equal(t, []int{258, 9}, Must(tensor.Values[int](Must(rows.Field("key")))))
	xy := Must(Must(rows.Field("the\npoint")).Field("xy"))
	assert.Equal(t, []int{2, 2}, xy.Shape())
	assert.Equal(t, []int8{3, 4, 5, 6}, Must(tensor.Values[int8](xy)))
	assert.ErrorContains(t, errOf(rows.Field("z")), `has no field "z"`)
	assert.ErrorContains(t, errOf(rows.At(0)), "take a Field")
}

func TestNewRecordRefuses(t *testing.T) {
	a := tensor.Field{Name: "a", DType: tensor.Int32}
	for cause, fields := range map[string][]tensor.Field{
		`"a" is used twice`:    {a, a},
		"as a name or title":   {a, {Name: "b", DType: tensor.Int8, Title: new("a")}},
		"4 bytes at offset 5":  {{DType: tensor.Int32, Offset: 5}},
		"at offset -1":         {{DType: tensor.Int8, Offset: -1}},
		"12 bytes at offset 0": {{DType: tensor.Int32, Shape: []int{3}}},
		"dtype is missing":     {{Name: "a"}},
	} {
		assert.ErrorContains(t, errOf(tensor.NewRecord(fields, 8, false)), cause)
	}
	assert.ErrorContains(t, errOf(tensor.NewRecord(nil, -1, false)), "-1 bytes")

	nest := func(levels int, names ...string) (d tensor.DType, err error) {
		d = tensor.Int8
		for i := 0; i < levels && err == nil; i++ {
			var fields []tensor.Field
			for _, name := range names {
				fields = append(fields, tensor.Field{Name: name, DType: d})
			}
			d, err = tensor.NewRecord(fields, 1, false)
		}
		return d, err
	}
	require.NoError(t, errOf(nest(32, "a")))
	assert.ErrorContains(t, errOf(nest(33, "a")), "more than 32 deep")
	assert.ErrorContains(t, errOf(nest(30, "a", "b")), "more than 1048576 fields")
	assert.Less(t, len(Must(nest(18, "a", "b")).Name()), 500)
}
