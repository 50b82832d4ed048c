package pickle5_test

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/pickle5"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func marshal(t *testing.T, x any, options ...pickle5.Option) []byte {
	t.Helper()
	data, err := pickle5.Marshal(x, options...)
	require.NoError(t, err)
	return data
}

func vector[T tensor.Element](t *testing.T, xs ...T) *tensor.Tensor {
	t.Helper()
	v, err := tensor.New(xs)
	require.NoError(t, err)
	return v
}

// roundTrip expects x to be read back in band, streamed and out of band.
func roundTrip(t *testing.T, x any) {
	t.Helper()
	want, data := blob(t, x), marshal(t, x)
	assert.True(t, bytes.Equal(want, blob(t, load(t, data))), "in band")

	var stream bytes.Buffer
	require.NoError(t, pickle5.Write(&stream, x))
	assert.True(t, bytes.Equal(data, stream.Bytes()), "streamed")

	var buffers [][]byte
	data = marshal(t, x, pickle5.BufferCallback(func(b []byte) { buffers = append(buffers, b) }))
	assert.True(t, bytes.Equal(want, blob(t, load(t, data, pickle5.Buffers(buffers...)))), "out of band")
}

func TestSamplesRoundTrip(t *testing.T) {
	for _, name := range samples(t) {
		for _, entry := range load(t, sample(t, name)).(value.Dict) {
			t.Run(name+"/"+entry.Key.(string), func(t *testing.T) { roundTrip(t, entry.Value) })
		}
	}
}

func TestTorchRoundTrip(t *testing.T) {
	big, err := tensor.FromBytes([]byte{1, 0}, tensor.Int16.WithByteOrder(true), nil, tensor.C)
	require.NoError(t, err)
	data, err := load(t, marshal(t, value.Torch{Data: big})).(value.Torch).Data.Bytes()
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 1}, data)

	roundTrip(t, []any{
		value.Torch{Data: vector[int8](t, 1, 2)},
		value.Torch{Data: vector[tensor.BF16](t, 1, 2), RequiresGrad: true},
		value.Torch{Data: vector[tensor.F8E4M3FN](t, 1), Parameter: true},
	})
}

type point struct{ X, Y int }

func TestTorchNamesAndMetadata(t *testing.T) {
	tied, own := value.Torch{Data: vector[int8](t, 1)}, value.Torch{Data: vector[int8](t, 2), Metadata: "versions"}
	roundTrip(t, []any{
		value.OrderedDict{{Key: "a", Value: tied}, {Key: "b", Value: tied}, {Key: "c", Value: own}},
		value.Named{Name: "torch.size", Value: []any{int64(2), int64(3)}},
		value.Named{Name: "torch.dtype", Value: "bfloat16"},
		value.Named{Name: "torch.device", Value: "cuda:1"},
	})
	half := value.Torch{Data: vector[tensor.BF16](t, 1, 2)}
	pair := load(t, marshal(t, []any{half, value.Torch{Data: half.Data}})).([]any)
	assert.Same(t, pair[0].(value.Torch).Data, pair[1].(value.Torch).Data)
	_, err := pickle5.Marshal(value.Named{Name: "torch.dtype", Value: "load"})
	require.ErrorContains(t, err, "not one of torch's")
}

func init() { value.Register[point]("test.point") }

func TestGoValues(t *testing.T) {
	type record struct {
		Name    string `offband:"name"`
		Weights []float32
		Counts  map[string]int8
		When    time.Time
		Took    time.Duration
		Big     []byte
		Next    *record
		Points  []point
	}
	for _, nanoseconds := range []int{0, 1} {
		want := record{
			"a", []float32{1.5}, map[string]int8{"x": -1}, time.Date(2020, 1, 2, 3, 4, 5, nanoseconds, time.UTC),
			-time.Second/2 + time.Duration(nanoseconds), bytes.Repeat([]byte("x"), 5000), &record{}, []point{{1, 2}},
		}
		for _, x := range []any{want, &want, decode.Parse(blob(t, want))} {
			var got record
			require.NoError(t, pickle5.Unmarshal(marshal(t, x), &got))
			assert.Equal(t, want, got)
		}
	}
}

func TestInBandArraysCanBeViewed(t *testing.T) {
	for k := range 70 {
		var got struct{ Small, Large *tensor.Tensor }
		x := value.Dict{{Key: "a", Value: make([]byte, k)}, {Key: "small", Value: []float64{1}}, {Key: "large", Value: make([]float64, 1000)}}
		require.NoError(t, pickle5.Unmarshal(marshal(t, x), &got))
		for _, v := range []*tensor.Tensor{got.Small, got.Large} {
			_, err := tensor.View[float64](v)
			require.NoError(t, err)
		}
	}
}

func TestSharingIsKept(t *testing.T) {
	w := vector[int8](t, 1)
	pair := load(t, marshal(t, struct{ In, Out *tensor.Tensor }{w, w})).(value.Dict)
	assert.Same(t, pair[0].Value, pair[1].Value)

	// A tuple that holds a list that holds the tuple.
	tuple := load(t, marshal(t, load(t, []byte("]\x94\x85\x94h\x00h\x01a0.")))).(value.Tuple)
	assert.Same(t, &tuple[0], &tuple[0].([]any)[0].(value.Tuple)[0])
}

func TestInertNodesAreWrittenOnlyIfAsked(t *testing.T) {
	for _, node := range []string{
		"cos\nsystem\n(Vtrue\ntR", "cos\nsystem\n", "Pid\n", "ca\nb\n)R)R", "ca\nb\n)}Vk\nNs\x92K\x01aVk\nNsNb",
	} {
		x := load(t, []byte("}Vjob\n]"+node+"as."))
		err := pickle5.Write(failing{}, x)
		require.ErrorIs(t, err, pickle5.ErrInert)
		require.ErrorContains(t, err, "$.job[0]")
		assert.Equal(t, x, load(t, marshal(t, x, pickle5.AllowInert())))

		// Nor does it help to hide one in a struct, or in a value that is understood.
		for _, hidden := range []any{struct{ X any }{x}, value.Interval{Left: x}, value.Objects{Order: "C", Items: []any{x}}} {
			_, err = pickle5.Marshal(hidden)
			require.ErrorIs(t, err, pickle5.ErrInert)
		}
	}
	_, err := pickle5.Marshal(&vm.Object{})
	require.ErrorIs(t, err, pickle5.ErrInert)
}

func TestRefusals(t *testing.T) {
	var deep any
	for range 2000 {
		deep = []any{deep}
	}
	_, err := pickle5.Marshal(deep)
	require.ErrorIs(t, err, format.ErrLimit)

	for want, x := range map[string]any{
		"not valid UTF-8":     "\xff",
		"chan":                make(chan int),
		"cannot be a key":     value.Dict{{Key: []any{}}},
		"keys 0 and 1":        value.Set{int64(1), true},
		`the name "app.x"`:    value.Named{Name: "app.x"},
		"no such date":        value.Date{Year: 2023, Month: 2, Day: 30},
		"nanoseconds":         value.Time{Nanosecond: 1},
		"kind":                value.Offset{Kind: "__builtins__"},
		"sparse format":       value.Sparse{Format: "os.system"},
		"not a name of Arrow": value.Arrow{Name: "x", Stream: vector[byte](t, 1)},
	} {
		_, err := pickle5.Marshal(value.Dict{{Key: "a", Value: value.Tuple{nil, x}}})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "$.a[1]")
	}
}

func TestTables(t *testing.T) {
	if !mem.LittleEndian {
		t.Skip("pyarrow's arrays are read only on little-endian machines")
	}
	var want, got struct{ Table arrow.Table }
	require.NoError(t, pickle5.Unmarshal(sample(t, "tables-5.pkl"), &want))
	require.NoError(t, pickle5.Unmarshal(marshal(t, want), &got))
	assert.EqualValues(t, 2, got.Table.NumRows())
	assert.True(t, array.TableEqual(want.Table, got.Table))

	strings := value.StringColumn{Offsets: vector[int64](t, 0, 1, 3), Data: vector[byte](t, 'a', 'b', 'c'), Missing: "NA"}
	require.NoError(t, pickle5.Unmarshal(marshal(t, strings), &got.Table))
	assert.Equal(t, "bc", got.Table.Column(0).Data().Chunk(0).ValueStr(1))
}

func TestDamagedTablesAreNotPassedOn(t *testing.T) {
	for _, x := range []any{
		value.MultiIndex{Names: []any{nil}, Levels: []any{value.RangeIndex{Step: 1}}, Codes: []*tensor.Tensor{vector[int8](t, 9)}},
		value.Arrow{Name: "arrow.table", Stream: vector[byte](t, 1, 2, 3, 4, 5, 6, 7, 8)},
		value.CategoricalColumn{Codes: vector[int8](t, 9), Categories: value.RangeIndex{Stop: 2, Step: 1}},
	} {
		_, err := pickle5.Marshal([]any{x})
		require.ErrorContains(t, err, "$[0]")
		marshal(t, decode.ValueOf(x, decode.Trusted()))
	}
}

type failing struct{}

var errFull = errors.New("full")

func (failing) Write([]byte) (int, error) { return 0, errFull }

func TestWriteErrors(t *testing.T) {
	for _, x := range []any{nil, make([]float64, 1<<16)} {
		require.ErrorIs(t, pickle5.Write(failing{}, x), errFull)
	}
	closed := vector[int8](t, 1)
	closed.SetOwner(&owner{tensor.ErrClosed})
	require.ErrorIs(t, pickle5.Write(io.Discard, closed), tensor.ErrClosed)
	_, err := pickle5.Marshal(closed)
	require.ErrorIs(t, err, tensor.ErrClosed)
}
