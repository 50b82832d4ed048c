package tensor_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/mmap"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
)

// counting returns 0, 1, 2, ... in C order.
func counting(shape ...int) *tensor.Tensor {
	n := 1
	for _, size := range shape {
		n *= size
	}
	xs := make([]int32, n)
	for i := range xs {
		xs[i] = int32(i)
	}
	return Must(tensor.New(xs, shape...))
}

func TestConstructorsRefuse(t *testing.T) {
	data := make([]byte, 24)
	strided := func(shape, strides []int, offset int) error {
		return errOf(tensor.FromStrides(data, tensor.Int32, shape, strides, offset))
	}
	for cause, err := range map[string]error{
		"takes 20 bytes, not 24":  errOf(tensor.FromBytes(data, tensor.Int32, []int{5}, tensor.C)),
		"negative size":           errOf(tensor.FromBytes(data, tensor.Int32, []int{-2, -3}, tensor.C)),
		"of int32 is too large":   errOf(tensor.FromBytes(nil, tensor.Int32, []int{0, math.MaxInt/4 + 1}, tensor.C)),
		"of void[1] is too large": errOf(tensor.FromBytes(nil, dtype("|V1"), []int{math.MaxInt, 3}, tensor.C)),
		"65 axes":                 errOf(tensor.FromBytes(nil, tensor.Int32, make([]int, 65), tensor.C)),
		"must be C or F":          errOf(tensor.FromBytes(data, tensor.Int32, []int{6}, 'K')),
		"dtype is missing":        errOf(tensor.FromStrides(nil, tensor.DType{}, nil, nil, 0)),
		"cannot have 2 strides":   strided([]int{6}, []int{4, 4}, 0),
	} {
		assert.ErrorContains(t, err, cause)
	}
	for _, c := range [][3]int{
		{6, 4, 1}, {2, -4, 3}, {1, 4, -1}, {1, 4, 21}, {1, 0, math.MaxInt}, {2, math.MaxInt, 0}, {3, math.MinInt, 0}, {5, math.MaxInt/2 + 1, 0},
	} {
		assert.ErrorContains(t, strided(c[:1], c[1:2], c[2]), "outside the 24 bytes", c)
	}
}

func TestMakingATensorIsCheap(t *testing.T) {
	data, shape := make([]byte, 24), []int{2, 3}
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
		Must(tensor.View[uint8](Must(tensor.FromBytes(data[:6], dtype("|u1"), shape, tensor.C))))
		_ = dtype("<f4").String()
	}), 1.0)
}

func TestOrder(t *testing.T) {
	m := counting(2, 3)
	for i, c := range []struct {
		x       *tensor.Tensor
		order   tensor.Order
		dense   bool
		strides []int
	}{
		{m, tensor.C, true, []int{12, 4}},
		{Must(m.Transpose()), tensor.Fortran, true, []int{4, 12}},
		{Must(counting(1, 3).Transpose()), tensor.C, true, []int{4, 4}},
		{Must(tensor.FromBytes(nil, tensor.Int8, []int{2, 0, 3}, tensor.Fortran)), tensor.C, true, []int{3, 3, 1}},
		{Must(m.Slice(0, 1, 2, 1)), tensor.C, true, []int{12, 4}},
		{Must(m.Slice(1, 0, 2, 1)), tensor.C, false, []int{12, 4}},
	} {
		order, dense := c.x.Order()
		assert.Equal(t, []any{c.order, c.dense, c.strides}, []any{order, dense, c.x.Strides()}, i)
		assert.Equal(t, dense, errOf(c.x.Bytes()) == nil, i)
	}
}

func TestViews(t *testing.T) {
	m := counting(2, 3)
	for i, c := range []struct {
		x           *tensor.Tensor
		shape, want []int
	}{
		{Must(m.Index(1)), []int{3}, []int{3, 4, 5}},
		{Must(Must(m.Index(1)).Index(2)), []int{}, []int{5}},
		{Must(m.Slice(1, 0, 3, 2)), []int{2, 2}, []int{0, 2, 3, 5}},
		{Must(m.Slice(1, 2, -1, -1)), []int{2, 3}, []int{2, 1, 0, 5, 4, 3}},
		{Must(m.Slice(1, 1, 3, math.MaxInt)), []int{2, 1}, []int{1, 4}},
		{Must(m.Slice(1, 1, -1, math.MinInt)), []int{2, 1}, []int{1, 4}},
		{Must(m.Slice(1, 3, 3, 2)), []int{2, 0}, []int{}},
		{Must(counting(2, 1, 2).Transpose(2, 0, 1)), []int{2, 2, 1}, []int{0, 2, 1, 3}},
		{Must(m.Reshape(-1, 2)), []int{3, 2}, []int{0, 1, 2, 3, 4, 5}},
		{Must(Must(counting(8).Slice(0, 7, -1, -2)).Reshape(2, 2)), []int{2, 2}, []int{7, 5, 3, 1}},
		{Must(Must(Must(m.Transpose()).Clone()).Reshape(6)), []int{6}, []int{0, 3, 1, 4, 2, 5}},
		{Must(m.Reinterpret(tensor.DTypeOf[uint32]())), []int{2, 3}, []int{0, 1, 2, 3, 4, 5}},
	} {
		assert.Equal(t, c.shape, c.x.Shape(), i)
		assert.Equal(t, c.want, Must(tensor.Values[int](c.x)), i)
	}
	for cause, err := range map[string]error{
		"index 2 is outside":       errOf(m.Index(2)),
		"no axis 2":                errOf(m.Slice(2, 0, 1, 1)),
		"0:4:1 is not a slice":     errOf(m.Slice(1, 0, 4, 1)),
		"0:1:0 is not a slice":     errOf(m.Slice(1, 0, 1, 0)),
		"[0 0] is not an order":    errOf(m.Transpose(0, 0)),
		"[0] is not an order":      errOf(m.Transpose(0)),
		"cannot become [4 -1]":     errOf(m.Reshape(4, -1)),
		"cannot become [-1 -1]":    errOf(m.Reshape(-1, -1)),
		"needs a copy":             errOf(Must(m.Transpose()).Reshape(6)),
		"differ in size":           errOf(m.Reinterpret(tensor.Int64)),
		"takes 2 indices":          errOf(m.At(0)),
		"index [0 3] is outside":   errOf(m.At(0, 3)),
		"there is room for 1":      m.CopyTo([]byte{0}),
		"has 6 elements, not 1":    tensor.CopyValues([]int8{0}, m),
		"does not take 1 bytes":    m.ConvertTo([]byte{0}, tensor.Int8),
		"is not aligned for int16": m.ConvertTo(mem.Aligned(13)[1:], tensor.Int16),
	} {
		assert.ErrorContains(t, err, cause)
	}
}

// slowCopy is the definition of C order.
func slowCopy(out, data []byte, item int, shape, strides []int, offset int) []byte {
	if len(shape) == 0 {
		return append(out, data[offset:offset+item]...)
	}
	for i := range shape[0] {
		out = slowCopy(out, data, item, shape[1:], strides[1:], offset+i*strides[0])
	}
	return out
}

func requireCopies(t *testing.T, x *tensor.Tensor) {
	t.Helper()
	data, offset := x.Memory()
	want := slowCopy(nil, data, x.DType().Size(), x.Shape(), x.Strides(), offset)
	got := make([]byte, x.Size()+1)
	require.NoError(t, x.CopyTo(got))
	require.True(t, bytes.Equal(append(want, 0), got), "CopyTo of %v with strides %v", x, x.Strides())
	var out bytes.Buffer
	require.EqualValues(t, len(want), Must(x.WriteTo(&out)))
	require.True(t, bytes.Equal(want, out.Bytes()), "WriteTo of %v with strides %v", x, x.Strides())
}

func TestAnyStridesCopyInCOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for range 3000 {
		d := dtype([]string{"|u1", "<i2", "|S3", "<f4", "<f8", "<c16"}[rng.IntN(6)])
		var shape, strides []int
		for range rng.IntN(5) {
			shape = append(shape, 1+rng.IntN(6))
			strides = append(strides, []int{0, d.Size(), d.Size() * rng.IntN(7), rng.IntN(201) - 100}[rng.IntN(4)])
		}
		requireCopies(t, Must(tensor.FromStrides(data, d, shape, strides, len(data)/2)))
	}
}

func TestLargeCopies(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	requireCopies(t, Must(counting(1031, 1100).Transpose()))
	requireCopies(t, Must(counting(1_100_000, 2).Transpose())) // one row is more than a block
	requireCopies(t, Must(counting(3, 600, 601).Transpose(1, 2, 0)))
	requireCopies(t, Must(counting(900, 1000).Slice(1, 1, 999, 1)))
	requireCopies(t, Must(tensor.FromStrides(make([]byte, 6<<20), dtype("|V5000000"), []int{2}, []int{7}, 0)))

	floats := Must(tensor.Values[float64](counting(1_000_001)))
	assert.True(t, slices.IsSorted(floats) && floats[1_000_000] == 1e6)
	assert.ErrorContains(t, errOf(tensor.Values[int16](counting(1000, 2000))), "element [16 768]: 32768 does not fit int16")
	assert.ErrorContains(t, errOf(tensor.Values[int16](Must(counting(1000, 2000).Slice(1, 0, 2000, 2)))), "element [16 384]: 32768")
}

func TestAChangedShapeCannotReachOtherMemory(t *testing.T) {
	x := Must(counting(4, 4).Slice(1, 0, 4, 2))
	x.Shape()[0] = 1 << 20
	assert.ErrorContains(t, x.CopyTo(make([]byte, 1<<24)), "shape was changed")
}

func TestBroadcastTensors(t *testing.T) {
	x := Must(tensor.FromStrides([]byte{7, 0, 0, 0}, tensor.Uint8, []int{1 << 15, 1<<16 - 1}, []int{0, 0}, 0))
	assert.ErrorContains(t, errOf(tensor.Values[float64](x)), "copy it in slices")
	assert.ErrorContains(t, errOf(x.Clone()), "copy it in slices")
	assert.Equal(t, uint64(7), Must(x.At(5, 5)))

	r, w := io.Pipe()
	full := errors.New("full")
	r.CloseWithError(full)
	assert.ErrorIs(t, errOf(x.WriteTo(w)), full)
}

func mapped(t *testing.T, d tensor.DType) (*tensor.Tensor, *mmap.Mapping, string) {
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, make([]byte, 4<<20), 0o600))
	m := Must(mmap.Open(path))
	t.Cleanup(func() { m.Close() })
	x := Must(tensor.FromBytes(m.Bytes(), d, []int{1024, 4096 / d.Size()}, tensor.C))
	x.SetOwner(m)
	return x, m, path
}

func reads(x *tensor.Tensor) []error {
	return []error{
		errOf(x.At(9, 9)), errOf(x.Clone()), errOf(x.WriteTo(new(bytes.Buffer))),
		errOf(tensor.Values[float32](x)), errOf(tensor.Values[bool](x)),
	}
}

func TestReadsAfterClose(t *testing.T) {
	x, m, _ := mapped(t, tensor.Uint8)
	view := Must(x.Transpose())
	assert.Same(t, m, view.Owner())
	require.NoError(t, m.Close())
	for i, err := range append(reads(view), errOf(x.Bytes()), errOf(x.Index(0)), errOf(tensor.View[uint8](x))) {
		assert.ErrorIs(t, err, tensor.ErrClosed, i)
	}
}

func TestReadsOfATruncatedFile(t *testing.T) {
	RequireFaults(t)
	x, _, path := mapped(t, tensor.Bool)
	require.NoError(t, os.Truncate(path, 0))
	out := Must(os.Create(path + ".out"))
	defer out.Close()
	for i, err := range slices.Concat(reads(x), reads(Must(x.Transpose())), []error{errOf(tensor.View[bool](x)), errOf(x.WriteTo(out))}) {
		assert.ErrorIs(t, err, mem.ErrFault, i)
	}
}

func BenchmarkCopyTo(b *testing.B) {
	pixels := Must(tensor.New(bytes.Repeat([]byte{1}, 3*2048*2048), 2048, 2048, 3))
	for name, x := range map[string]*tensor.Tensor{
		"dense":          counting(4096, 4096),
		"transposed":     Must(counting(4096, 4096).Transpose()),
		"transposed-odd": Must(counting(5000, 3001).Transpose()),
		"tall":           Must(counting(10, 1_000_000).Transpose()),
		"wide":           Must(counting(1_000_000, 10).Transpose()),
		"every-other":    Must(counting(4096, 4096).Slice(1, 0, 4096, 2)),
		"channels-first": Must(pixels.Transpose(2, 0, 1)),
	} {
		dst := make([]byte, x.Size())
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(dst)))
			for b.Loop() {
				require.NoError(b, x.CopyTo(dst))
			}
		})
	}
}
