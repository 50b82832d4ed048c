package offband_test

import (
	"flag"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func init() {
	// Runs repeat unless -rapid.seed says otherwise.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// sizes lie on both sides of the thresholds of MessagePack and of columns.
var sizes = rapid.SampledFrom([]int{0, 1, 2, 3, 15, 16, 17, 63, 64, 65})

func scalars() *rapid.Generator[any] {
	return rapid.OneOf(
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(),
		rapid.Uint64Min(1<<63).AsAny(),
		rapid.Map(rapid.SampledFrom([]int{0, 255, 256, 4095, 4096}), func(n int) any { return slices.Repeat([]byte{7}, n) }),
		rapid.Map(rapid.Int64(), func(n int64) any { return time.Duration(n) }),
		rapid.Map(rapid.Int64(), func(n int64) any { return time.Unix(n%6e10, n%1e9).UTC() }),
		rapid.Map(rapid.Int64Min(1), func(n int64) any { return new(big.Int).Lsh(big.NewInt(n*(n%2*2-1)), 65) }),
	)
}

func trees(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return scalars()
	}
	return rapid.Custom(func(t *rapid.T) any {
		// A few values repeat through the container, so that it may be all of one type.
		pool := rapid.SliceOfN(trees(depth-1), 1, 3).Draw(t, "pool")
		items, dict := make([]any, sizes.Draw(t, "size")), value.Dict{}
		intKeys := rapid.Bool().Draw(t, "int keys")
		for i := range items {
			items[i] = pool[i%len(pool)]
			if dict = append(dict, value.Item{Key: string(rune(0x500 - i)), Value: items[i]}); intKeys {
				dict[i].Key = int64(-i)
			}
		}
		return rapid.SampledFrom([]any{
			items, value.Tuple(items), dict, value.OrderedDict(dict), value.Named{Name: "n", Value: items}, pool[0],
		}).Draw(t, "container")
	})
}

func TestAnyTreeComesBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := trees(2).Draw(t, "tree")
		plan := Must(encode.New(want, encode.Checksums(rapid.Bool().Draw(t, "checksums"))))
		blob := Must(plan.Bytes())
		require.NoError(t, decode.Verify(blob))
		head, buffers, err := plan.Frames()
		require.NoError(t, err)
		require.NoError(t, decode.Verify(head, decode.Buffers(buffers...)))
		for _, v := range []decode.Value{decode.Parse(blob), decode.Parse(head, decode.Buffers(buffers...)), decode.ValueOf(want)} {
			require.Equal(t, want, Must(v.Any()))
			require.Equal(t, want, walk(t, v))
		}
	})
}

type row struct {
	I8    int8
	U64   uint64 `offband:",omitempty"`
	F32   *float32
	Text  string `offband:",omitempty"`
	Texts []string
	Grid  [][]int32
	Raw   []byte
	Pairs []struct{ A, B *string }
	Index map[int16]string
	Words map[string]float64
	IDs   []int64
	Flags []bool
}

func TestAnyStructsComeBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := rapid.SliceOfN(rapid.Make[row](), 1, 4).Draw(t, "pool")
		want := make([]row, sizes.Draw(t, "size"))
		for i := range want {
			want[i] = pool[i*i%7%len(pool)]
		}
		blob := Must(offband.Marshal(want))
		var got []row
		require.NoError(t, offband.Unmarshal(blob, &got))
		require.True(t, reflect.DeepEqual(want, got))
		for i := range want {
			var one row
			require.NoError(t, decode.Parse(blob).Get(i).Unmarshal(&one))
			require.Equal(t, want[i], one)
		}
	})
}

func TestMapKeysAreWrittenSorted(t *testing.T) {
	// Few letters and long runs of them give shared prefixes, and ties on many bytes.
	part := rapid.SampledFrom([]string{"\x00", "a", "b", "é", "aaaaaaaaaaaa", "model.layers."})
	key := rapid.Map(rapid.SliceOfN(part, 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		m := map[string]int{}
		for _, k := range rapid.SliceOfN(key, 300, 300).Draw(t, "keys") {
			m[k] = len(k)
		}
		var got []string
		for k, v := range decode.Parse(Must(offband.Marshal(m))).Entries() {
			got = append(got, Must(k.Text()))
			require.EqualValues(t, len(Must(k.Text())), Must(v.Int()))
		}
		require.Equal(t, slices.Sorted(maps.Keys(m)), got)
	})
}

func TestSlicesOfManyLengthsShareABufferAndStayAligned(t *testing.T) {
	rows := make([][]int16, 1000)
	for i := range rows {
		rows[i] = slices.Repeat([]int16{int16(i)}, i*i%67)
	}
	blob := Must(offband.Marshal(rows))
	require.EqualValues(t, 2, Must(format.ParseHeader(blob)).Buffers)
	for i, row := range decode.Parse(blob).Items() {
		view := Must(tensor.View[int16](Must(row.Tensor())))
		require.Equal(t, rows[i], view)
		require.True(t, len(view) == 0 || mem.Address(mem.Bytes(view))%format.Alignment == 0)
	}
	var wider [][]float32
	require.NoError(t, offband.Unmarshal(blob, &wider))
	require.Equal(t, []float32{2, 2, 2, 2}, wider[2])
}

func TestFloatsKeepTheirBits(t *testing.T) {
	for _, bits := range []uint64{1 << 63, 1, 0x7ff8000000000001, 0xfff0000000000001} {
		type holder struct {
			F float64 `offband:",omitempty"`
		}
		for _, n := range []int{1, 64} {
			var got []holder
			require.NoError(t, offband.Unmarshal(Must(offband.Marshal(repeat(holder{math.Float64frombits(bits)}, n))), &got))
			require.Equal(t, bits, math.Float64bits(got[n-1].F))
		}
	}
}
