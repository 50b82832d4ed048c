package table_test

import (
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func into[T any](t *testing.T, v decode.Value) (x T) {
	t.Helper()
	require.NoError(t, v.Unmarshal(&x))
	return x
}

// bothWays returns x as read from a blob, and as a reader of pickles gives it.
func bothWays(t *testing.T, x any) []decode.Value {
	stored := decode.Parse(marshal(t, x))
	return []decode.Value{stored, decode.ValueOf(Must(stored.Any()))}
}

func TestTablesReadAsPlainValues(t *testing.T) {
	text, zoned := arrow.BinaryTypes.String, &arrow.TimestampType{Unit: arrow.Second, TimeZone: "UTC"}
	products := tableOf([]string{"item_id", "title", "stock", "seen"},
		[]arrow.Array{parse(t, arrow.PrimitiveTypes.Int32, `[7, 8, 9]`)},
		[]arrow.Array{parse(t, text, `["a", null, "c"]`)},
		[]arrow.Array{parse(t, arrow.PrimitiveTypes.Int64, `[null, 2, 3]`)},
		[]arrow.Array{parse(t, zoned, `[0, 60, 120]`)})
	type row struct {
		ItemID int
		Title  *string
		Stock  *int
		Seen   time.Time
	}
	seen := func(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }
	rows := []row{{7, new("a"), nil, seen(0)}, {8, nil, new(2), seen(60)}, {9, new("c"), new(3), seen(120)}}

	for _, x := range []any{products, Must(table.ToFrame(products, "")), Must(table.ToFrame(products, "item_id"))} {
		for _, v := range bothWays(t, x) {
			require.Equal(t, rows, into[[]row](t, v))
			require.Equal(t, 3, Must(v.Len()))
			for i, item := range v.Items() {
				require.Equal(t, rows[i], into[row](t, item))
				require.Equal(t, rows[i], into[row](t, v.Get(i)))
			}
			require.Equal(t, []int32{7, 8, 9}, Must(tensor.View[int32](Must(v.Get("item_id").Tensor()))))
			require.Equal(t, "c", Must(v.Get("title", 2).Text()))
			require.Equal(t, []int{7, 8, 9}, into[struct{ ItemID []int }](t, v).ItemID)
			require.Equal(t, []any{nil, int64(2), int64(3)}, into[map[string][]any](t, v)["stock"])

			require.ErrorIs(t, v.Get(3).Err(), decode.ErrNotFound)
			require.ErrorContains(t, v.Get("titel").Err(), `not found among 4 columns, such as "title"`)
			require.ErrorContains(t, v.Unmarshal(new([]struct{ Title string })), "at $[1].title: cannot read nil")
		}
	}
}

func TestColumnsReadAsPlainValues(t *testing.T) {
	number := arrow.PrimitiveTypes.Int64
	chunks := []arrow.Array{parse(t, number, `[1]`), parse(t, number, `[]`), parse(t, number, `[2, 3]`)}
	codes := vector[int8](1, 0, 1)
	for want, x := range map[[3]any]any{
		{int64(1), int64(2), int64(3)}: arrow.NewChunked(number, chunks),
		{int64(0), int64(2), int64(4)}: value.RangeIndex{Stop: 6, Step: 2},
		{"b", "a", "b"}:                value.CategoricalColumn{Codes: codes, Categories: value.Index{Values: objects("a", "b")}},
		{int64(1), nil, int64(1)}: value.Series{
			Index: numbered(3), Values: value.NullableColumn{Values: codes, Mask: vector(false, true, false)},
		},
	} {
		for _, v := range bothWays(t, x) {
			require.Equal(t, want, into[[3]any](t, v))
			require.Equal(t, 3, Must(v.Len()))
			for i := range want {
				require.Equal(t, want[i], Must(v.Get(i).Any()))
			}
		}
	}
}

func TestASeriesReadsByLabel(t *testing.T) {
	letters := value.Index{Values: objects("x", "y")}
	for _, v := range bothWays(t, value.Series{Index: letters, Values: vector(4, 5)}) {
		require.Equal(t, map[string]int{"x": 4, "y": 5}, into[map[string]int](t, v))
		require.Equal(t, struct{ X, Y int }{4, 5}, into[struct{ X, Y int }](t, v))
		require.Equal(t, []int64{5, 5}, []int64{Must(v.Get("y").Int()), Must(v.Get(1).Int())})
	}
	pairs := value.MultiIndex{
		Names: []any{nil, nil}, Levels: []any{letters, letters}, Codes: []*tensor.Tensor{vector[int8](0, 0), vector[int8](0, 1)},
	}
	v := decode.ValueOf(value.Series{Index: pairs, Values: vector(4, 5)})
	require.Equal(t, map[[2]string]int{{"x", "x"}: 4, {"x", "y"}: 5}, into[map[[2]string]int](t, v))
	require.Equal(t, int64(5), Must(v.Get(value.Tuple{"x", "y"}).Int()))
	require.Equal(t, [][2]string{{"x", "x"}, {"x", "y"}}, into[[][2]string](t, decode.ValueOf(pairs)))
	require.Equal(t, map[int]int{0: 4}, into[map[int]int](t, decode.ValueOf(value.Series{Index: numbered(1), Values: vector(4)})))
}

func TestRepeatedLabelsAreNotDropped(t *testing.T) {
	column := []arrow.Array{parse(t, arrow.PrimitiveTypes.Int64, `[1]`)}
	v := decode.Parse(marshal(t, tableOf([]string{"x", "x"}, column, column)))
	series := decode.ValueOf(value.Series{Index: value.Index{Values: objects("x", "x")}, Values: vector(4, 5)})
	for _, err := range []error{
		v.Get("x").Err(), v.Get(0).Err(), v.Unmarshal(new(map[string]any)), series.Unmarshal(new(map[string]int)),
	} {
		require.ErrorContains(t, err, `the label "x" is repeated`)
	}
}

func TestPlainValuesCountTowardsTheLimit(t *testing.T) {
	const rows = 1 << 30
	for _, x := range []any{value.Frame{Columns: numbered(0), Index: numbered(rows), Blocks: []any{}}, numbered(rows)} {
		require.ErrorIs(t, decode.Parse(marshal(t, x)).Unmarshal(new([]any)), format.ErrLimit)
	}
}

func TestAColumnOfNumbersIsATensor(t *testing.T) {
	number := arrow.PrimitiveTypes.Float32
	whole := decode.Parse(marshal(t, parse(t, number, `[1, 2]`)))
	require.Equal(t, []float32{1, 2}, Must(tensor.View[float32](Must(whole.Tensor()))))
	_, err := decode.Parse(marshal(t, parse(t, number, `[1, null]`))).Tensor()
	require.ErrorContains(t, err, "only if it is numbers in one piece, without nulls")
}
