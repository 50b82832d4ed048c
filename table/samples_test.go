package table_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

var (
	int32Type  = arrow.PrimitiveTypes.Int32
	int64Type  = arrow.PrimitiveTypes.Int64
	stringType = arrow.BinaryTypes.String
	twoFields  = []arrow.Field{{Name: "n", Type: int32Type, Nullable: true}, {Name: "s", Type: stringType, Nullable: true}}
)

func parse(t testing.TB, dt arrow.DataType, json string) arrow.Array {
	t.Helper()
	arr, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(json))
	require.NoError(t, err, "%s", dt)
	return arr
}

// samples has an array of each layout, with eleven rows so that bitmaps cross a byte.
func samples(t testing.TB) map[string]arrow.Array {
	const (
		numbers = `[1, null, 3, 4, null, 6, 7, 8, 9, null, 11]`
		texts   = `["a", null, "", "a string that is too long to be inline", "é", null, "another string, also too long", "b", "b", "c", "and the last long one"]`
		lists   = `[[1], null, [], [2, null, 3], [4], null, [5, 6], [7], [], [8], [9, 10]]`
		unions  = `[[3, 1], [7, "a"], [3, null], [3, 2], [7, "b"], [7, null], [3, 4], [7, "c"], [3, 5], [3, 6], [7, "d"]]`
	)
	codes, dictionary := []int8{3, 7}, &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: stringType}
	out := map[string]arrow.Array{"null": array.NewNull(11)}
	for json, types := range map[string][]arrow.DataType{
		numbers: {
			arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, int32Type, int64Type, arrow.PrimitiveTypes.Uint8,
			arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Uint64, arrow.FixedWidthTypes.Float16,
			arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, &arrow.Decimal32Type{Precision: 5, Scale: 1},
			&arrow.Decimal64Type{Precision: 9, Scale: 2}, &arrow.Decimal128Type{Precision: 9, Scale: 2},
			&arrow.Decimal256Type{Precision: 50, Scale: 3}, arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Time32s,
			arrow.FixedWidthTypes.Time64ns, arrow.FixedWidthTypes.Timestamp_us, arrow.FixedWidthTypes.Duration_ms,
			&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: int64Type},
		},
		texts:  {stringType, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.StringView, dictionary, arrow.RunEndEncodedOf(int32Type, stringType)},
		lists:  {arrow.ListOf(int32Type), arrow.LargeListOf(int32Type), arrow.ListViewOf(int32Type), arrow.LargeListViewOf(int32Type)},
		unions: {arrow.SparseUnionOf(twoFields, codes), arrow.DenseUnionOf(twoFields, codes)},
		`[true, null, false, true, true, null, false, true, true, true, false]`: {arrow.FixedWidthTypes.Boolean},
		`["AAE=", null, "AgM=", "BAU=", "Bgc=", null, "CAk=", "Cgs=", "DA0=", "Dg8=", "EBE="]`: {
			arrow.BinaryTypes.Binary, arrow.BinaryTypes.LargeBinary, arrow.BinaryTypes.BinaryView, &arrow.FixedSizeBinaryType{ByteWidth: 2},
		},
		`[[1, 2], null, [3, null], [5, 6], [7, 8], null, [9, 1], [2, 3], [4, 5], [6, 7], [8, 9]]`:                          {arrow.FixedSizeListOf(2, int32Type)},
		`[{"n": 1, "s": "a"}, null, {"n": 2}, {"s": "b"}, {}, null, {"n": 3}, {"n": 4}, {"s": "c"}, {"n": 5}, {"s": "d"}]`: {arrow.StructOf(twoFields...)},
		`[[{"key": "a", "value": 1}], null, [], [{"key": "b"}, {"key": "c", "value": 2}], [], [], null, [], [], [{"key": "d"}], []]`: {
			arrow.MapOf(stringType, int32Type),
		},
		`[["a", "a"], null, ["a", "b"], [], ["b", "b", "b"], ["b"], null, ["c"], [null], ["a"], ["d"]]`: {
			arrow.ListOf(dictionary), arrow.ListViewOf(dictionary),
		},
	} {
		for _, dt := range types {
			out[dt.String()] = parse(t, dt, json)
		}
	}
	return out
}

func tableOf(names []string, columns ...[]arrow.Array) arrow.Table {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = arrow.Field{Name: name, Type: columns[i][0].DataType(), Nullable: true}
	}
	return array.NewTableFromSlice(arrow.NewSchema(fields, nil), columns)
}

func single(chunks ...arrow.Array) arrow.Table { return tableOf([]string{"x"}, chunks) }

func marshal(t testing.TB, x any) []byte {
	t.Helper()
	blob, err := offband.Marshal(x)
	require.NoError(t, err)
	return blob
}

func roundTrip[T any](t testing.TB, x T) (back T) {
	t.Helper()
	require.NoError(t, offband.Unmarshal(marshal(t, x), &back))
	return back
}

func rowsOf(t testing.TB, v decode.Value) (rows []value.Dict) {
	t.Helper()
	for row, err := range table.Rows(v) {
		require.NoError(t, err)
		rows = append(rows, row)
	}
	return rows
}

// cellsOf returns the first column of x, as it is after being stored.
func cellsOf(t testing.TB, x any) (cells []any) {
	t.Helper()
	for _, row := range rowsOf(t, decode.Parse(marshal(t, x))) {
		cells = append(cells, row[0].Value)
	}
	return cells
}

// streamOf returns tbl as arrow-go writes it.
func streamOf(t testing.TB, tbl arrow.Table, opts ...ipc.Option) []byte {
	t.Helper()
	var out bytes.Buffer
	w := ipc.NewWriter(&out, append(opts, ipc.WithSchema(tbl.Schema()))...)
	for r := array.NewTableReader(tbl, -1); r.Next(); {
		require.NoError(t, w.Write(r.RecordBatch()))
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func vector[T tensor.Element](xs ...T) *tensor.Tensor { return Must(tensor.New(xs)) }

func stored(stream []byte) value.Arrow {
	return value.Arrow{Name: "arrow.table", Stream: vector(stream...)}
}
