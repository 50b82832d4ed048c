package table_test

import (
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/option"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func objects(items ...any) value.Objects {
	return value.Objects{Shape: []int{len(items)}, Order: "C", Items: items}
}

func times(dtype string, counts ...int64) *tensor.Tensor {
	d := Must(tensor.ParseDType(dtype)).WithByteOrder(!mem.LittleEndian)
	return Must(tensor.FromBytes(mem.Bytes(counts), d, []int{len(counts)}, tensor.C))
}

func numbered(n int64) value.RangeIndex { return value.RangeIndex{Stop: n, Step: 1} }

func namesOf(tbl arrow.Table) (names []string) {
	for _, field := range tbl.Schema().Fields() {
		names = append(names, field.Name)
	}
	return names
}

func TestPandasColumns(t *testing.T) {
	i := func(n int64) any { return n }
	epoch := value.DateTime{Date: value.Date{Year: 1970, Month: 1, Day: 1}}
	ends := func(left, right any) any { return value.Dict{{Key: "left", Value: left}, {Key: "right", Value: right}} }
	for _, c := range []struct {
		column any
		kind   string
		want   []any
	}{
		{vector(true, false), "bool", []any{true, false}},
		{vector(tensor.Round[tensor.BF16](1.5)), "float32", []any{1.5}},
		{vector[uint64](math.MaxUint64), "uint64", []any{uint64(math.MaxUint64)}},
		{Must(tensor.FromBytes([]byte{0, 1}, Must(tensor.ParseDType(">i2")), []int{1}, tensor.C)), "int16", []any{i(1)}},
		{vector[complex64](1 + 2i), "struct", []any{value.Dict{{Key: "real", Value: 1.0}, {Key: "imag", Value: 2.0}}}},
		{Must(tensor.FromStrings([]string{"é"})), "large_utf8", []any{"é"}},
		{times("<M8[s]", 0, tensor.NaT), "timestamp", []any{epoch, nil}},
		{times("<m8[ms]", tensor.NaT, 2), "duration", []any{nil, 2 * time.Millisecond}},
		{value.DatetimeColumn{Values: times("<M8[s]", 0), Zone: &value.Zone{}}, "timestamp", []any{time.Unix(0, 0).UTC()}},
		{value.PeriodColumn{Ordinals: vector[int64](5, tensor.NaT), Freq: "M"}, "int64", []any{i(5), nil}},
		{value.NullableColumn{Values: vector[int32](7, 8), Mask: vector(false, true)}, "int32", []any{i(7), nil}},
		{value.NullableColumn{Values: vector(true, true), Mask: vector(true, false)}, "bool", []any{nil, true}},
		{value.CategoricalColumn{Codes: vector[int8](1, -1), Categories: value.Index{Values: objects("a", "b")}}, "dictionary", []any{"b", nil}},
		{value.CategoricalColumn{Codes: vector[int16](1), Categories: value.RangeIndex{Start: 9, Stop: 0, Step: -4}}, "dictionary", []any{i(5)}},
		{value.CategoricalColumn{Codes: vector[int8](0, -1, 1), Categories: value.Index{
			Values: value.CategoricalColumn{Codes: vector[int8](1, 0), Categories: value.Index{Values: objects("a", "b")}},
		}}, "dictionary", []any{"b", nil, "a"}},
		{value.IntervalColumn{Left: vector(0, math.NaN()), Right: vector(1, math.NaN()), Closed: "left"}, "struct", []any{ends(0.0, 1.0), nil}},
		{value.SparseColumn{Length: 3, Positions: vector[int32](1), Values: vector[int8](4), Fill: i(9)}, "int8", []any{i(9), i(4), i(9)}},
		{value.SparseColumn{Length: 2, Positions: vector[int32](1), Values: vector[int8](4), Fill: math.NaN()}, "int8", []any{nil, i(4)}},
		{value.SparseColumn{Length: 2, Positions: vector[int32](0), Values: objects("a"), Fill: "z"}, "large_utf8", []any{"a", "z"}},
		{value.StringColumn{Values: objects(nil), Missing: "NA"}, "large_utf8", []any{nil}},
		{value.StringColumn{Offsets: vector[int64](0, 2, 2), Data: vector([]byte("é")...), Missing: "nan"}, "large_utf8", []any{"é", ""}},
		{value.ArrowColumn{Values: parse(t, int32Type, `[null, 1]`)}, "int32", []any{nil, i(1)}},
		{objects(i(1<<53+1), nil, value.NA{}), "int64", []any{i(1<<53 + 1), nil, nil}},
		{objects("a", math.NaN()), "large_utf8", []any{"a", nil}},
		{objects(1.5, "a", nil, true, []byte("b")), "dense_union", []any{1.5, "a", nil, true, []byte("b")}},
		{objects(value.Decimal("1.50"), new(big.Int).Lsh(big.NewInt(1), 70)), "large_utf8", []any{"1.50", "1180591620717411303424"}},
		{objects([]any{i(1)}, nil, value.Tuple{}, vector[int8](2), value.Set{i(3)}), "large_list", []any{[]any{i(1)}, nil, []any{}, []any{i(2)}, []any{i(3)}}},
		{objects(value.Dict{{Key: "k", Value: 0.5}}), "map", []any{[]any{value.Tuple{"k", 0.5}}}},
		{objects(value.Scalar{DType: tensor.Uint8, Bytes: []byte{3}}, i(4)), "int64", []any{i(3), i(4)}},
		{objects(epoch.Date, value.Time{Hour: 1}, time.Second), "dense_union", []any{epoch.Date, value.Time{Hour: 1}, time.Second}},
		{objects(epoch, value.Timestamp{Unit: "us"}, value.NaT{}), "timestamp", []any{epoch, epoch, nil}},
		{objects(time.Unix(0, 1).UTC(), value.Timedelta{Value: 2, Unit: "s"}), "dense_union", []any{time.Unix(0, 1).UTC(), 2 * time.Second}},
	} {
		series := value.Series{Index: numbered(int64(len(c.want))), Values: c.column}
		tbl, err := table.From(decode.Parse(marshal(t, series)))
		require.NoError(t, err, "%v", c.column)
		require.Equal(t, c.kind, tbl.Schema().Field(0).Type.Name())
		require.Equal(t, c.want, cellsOf(t, tbl))
	}
}

func TestFrameAsTable(t *testing.T) {
	frame := value.Frame{
		Columns: value.Index{Values: objects("a", int64(7), value.Tuple{"c", 1.5}, "id")},
		Index: value.MultiIndex{
			Names:  []any{"id", "name"},
			Levels: []any{numbered(5), value.Index{Values: objects("x", "y")}},
			Codes:  []*tensor.Tensor{vector[int8](4, 3), vector[int8](1, -1)},
		},
		Blocks:    []any{Must(tensor.New([]float64{1, 2, 3, 4}, 2, 2)), []int32{5, 6}, value.Objects{Shape: []int{1, 2}, Order: "C", Items: []any{"p", "q"}}},
		Positions: []int64{3, 0, 2, 1},
	}
	blob := marshal(t, frame)
	require.NoError(t, decode.Verify(blob))
	for _, v := range []decode.Value{decode.Parse(blob), decode.ValueOf(frame), decode.ValueOf(roundTrip[any](t, frame))} {
		require.Equal(t, value.Dict{
			{Key: "a", Value: 4.0}, {Key: "7", Value: "q"}, {Key: "(c, 1.5)", Value: int64(6)}, {Key: "id", Value: 2.0},
			{Key: "__index_level_0__", Value: int64(3)}, {Key: "name"},
		}, rowsOf(t, v)[1])
	}
	first := Must(table.From(decode.Parse(blob))).Column(0).Data().Chunk(0).Data().Buffers()[1].Bytes()
	require.Less(t, mem.Address(first)-mem.Address(blob), uintptr(len(blob)), "the column was copied")

	frame.Columns, frame.Index = value.MultiIndex{
		Names:  []any{nil, nil},
		Levels: []any{numbered(2), value.Index{Values: times("<M8[s]", 0, 60)}},
		Codes:  []*tensor.Tensor{vector[int8](0, 0, 1, 1), vector[int8](0, 1, 0, 1)},
	}, numbered(2)
	require.Equal(t, "(1, 1970-01-01T00:01:00)", namesOf(Must(table.From(decode.ValueOf(frame))))[3])
	require.Equal(t, []string{"n"}, namesOf(Must(table.From(decode.ValueOf(value.RangeIndex{Name: "n", Step: 1})))))
}

func TestBadFrames(t *testing.T) {
	one := vector[int8](1)
	frame := func(positions []int64, blocks ...any) value.Frame {
		return value.Frame{Columns: numbered(1), Index: numbered(1), Blocks: blocks, Positions: positions}
	}
	for cause, bad := range map[string]any{
		"index is missing":      value.Series{Values: one},
		"2 rows stand beside 1": frame(nil, []int8{1, 2}),
		"2 columns have 1":      frame(nil, one, one),
		"have 2 positions":      frame([]int64{0, 1}, one),
		"place once":            frame([]int64{1}, one),
		"step of 0":             value.RangeIndex{},
		"0 levels":              value.MultiIndex{},
		"mask of bools":         value.NullableColumn{Values: one, Mask: one},
		"not s, ms":             value.Timestamp{Unit: "D"},
	} {
		_, err := offband.Marshal(bad)
		require.ErrorContains(t, err, cause)
	}
	for cause, column := range map[string]any{
		"code 1 is not":    value.CategoricalColumn{Codes: one, Categories: numbered(1)},
		"from -1 to 0":     value.CategoricalColumn{Codes: one, Categories: value.Index{Values: value.CategoricalColumn{Codes: one, Categories: numbered(2)}}},
		"not a pandas ind": value.CategoricalColumn{Codes: one, Categories: "x"},
		"signed integers":  value.PeriodColumn{Ordinals: vector(1.5)},
		"differ in length": value.IntervalColumn{Left: one, Right: vector[int8](1, 2)},
		"do not ascend":    value.SparseColumn{Length: 1, Positions: one, Values: one},
		"each of its 0":    value.SparseColumn{Length: 1, Positions: vector[int8](), Values: one},
		"offset 1 is 900":  value.StringColumn{Offsets: vector[int64](0, 900), Data: vector[uint8](1)},
		"int64 offsets":    value.StringColumn{},
		"has 2 rows":       value.ArrowColumn{Values: parse(t, int32Type, `[1, 2]`)},
	} {
		require.ErrorContains(t, decode.Verify(marshal(t, frame(nil, column))), cause)
	}
	foreign := marshal(t, frame(nil, objects(value.Named{Name: "my.Class"})))
	require.NoError(t, decode.Verify(foreign))
	_, err := table.From(decode.Parse(foreign))
	require.ErrorContains(t, err, `column "0": row 0: a "my.Class" has no Arrow type`)
}

func TestFramesAreLimited(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	for _, x := range []any{
		numbered(math.MaxInt64),
		value.SparseColumn{Length: math.MaxInt32, Positions: vector[int8](), Values: vector[float64](), Fill: 0.0},
		value.Frame{Columns: numbered(1 << 30), Index: numbered(0), Blocks: []any{Must(tensor.New([]int8{}, 1<<30, 0))}},
		objects(cycle),
	} {
		_, err := table.From(decode.ValueOf(x, option.InputSize(100)))
		require.ErrorIs(t, err, format.ErrLimit)
	}
}

func TestToFrameKeepsEveryValue(t *testing.T) {
	for name, arr := range samples(t) {
		for _, tbl := range []arrow.Table{single(arr), single(array.NewSlice(arr, 2, 4)), single(array.NewSlice(arr, 3, 9), arr)} {
			frame, err := table.ToFrame(tbl, "")
			require.NoError(t, err, name)
			require.Equal(t, cellsOf(t, tbl), cellsOf(t, frame), name)
		}
	}
}

func TestToFrame(t *testing.T) {
	dictionary := &arrow.DictionaryType{IndexType: int32Type, ValueType: stringType}
	repeats := array.NewDictionaryArray(dictionary, parse(t, int32Type, `[2, 1]`), parse(t, stringType, `["a", null, "a", "b"]`))
	zoned := parse(t, &arrow.TimestampType{TimeZone: "-03:30"}, `[0, null]`)
	tbl := tableOf([]string{"c", "id", "t"}, []arrow.Array{repeats}, []arrow.Array{parse(t, int64Type, `[5, 6]`)}, []arrow.Array{zoned})
	frame := Must(table.ToFrame(tbl, "id"))
	require.Equal(t, "id", frame.Index.(value.Index).Name)
	require.Equal(t, []int32{0, -1}, Must(tensor.Values[int32](frame.Blocks[0].(value.CategoricalColumn).Codes)))
	require.Equal(t, &value.Zone{Offset: -12600}, frame.Blocks[1].(value.DatetimeColumn).Zone)
	back := Must(table.From(decode.ValueOf(frame)))
	require.Equal(t, []string{"c", "t", "id"}, namesOf(back))
	requireEqual(t, zoned, back.Column(1).Data().Chunk(0))
	_, err := table.ToFrame(tbl, "nope")
	require.ErrorContains(t, err, `"nope"`)
}

func TestRowValues(t *testing.T) {
	for json, c := range map[string]struct {
		dt   arrow.DataType
		want any
	}{
		`"-0.05"`:      {&arrow.Decimal128Type{Precision: 9, Scale: 3}, value.Decimal("-0.050")},
		`86400000`:     {arrow.FixedWidthTypes.Date64, value.Date{Year: 1970, Month: 1, Day: 2}},
		`90000`:        {arrow.FixedWidthTypes.Time32s, 25 * time.Hour},
		`999999999999`: {arrow.FixedWidthTypes.Duration_s, value.Scalar{DType: times("<m8[s]").DType(), Bytes: mem.Bytes([]int64{999999999999})}},
		`{"months": 1, "days": 2, "nanoseconds": 3}`: {
			arrow.FixedWidthTypes.MonthDayNanoInterval,
			value.Dict{{Key: "months", Value: int64(1)}, {Key: "days", Value: int64(2)}, {Key: "nanoseconds", Value: int64(3)}},
		},
	} {
		require.Equal(t, []any{c.want}, cellsOf(t, parse(t, c.dt, "["+json+"]")))
	}
	require.True(t, slices.Contains(cellsOf(t, samples(t)["float16"]), any(11.0)))
}

func TestPandasTimesIntoGoTimes(t *testing.T) {
	var got struct {
		At   time.Time
		Span time.Duration
	}
	at := value.Timestamp{Value: -1500, Unit: "ms", Zone: &value.Zone{Offset: 3600}}
	require.NoError(t, offband.Unmarshal(marshal(t, map[string]any{"At": at, "Span": value.Timedelta{Value: 3, Unit: "us"}}), &got))
	require.Equal(t, "1970-01-01T00:59:58.5+01:00", got.At.Format(time.RFC3339Nano))
	require.Equal(t, 3*time.Microsecond, got.Span)
	require.ErrorContains(t, offband.Unmarshal(marshal(t, value.Timedelta{Value: 1 << 40, Unit: "s"}), &got.Span), "does not fit")
}
