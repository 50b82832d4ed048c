package fuzz

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowipc "github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/value"
)

// FuzzArrow reads Arrow IPC, as a file and as a leaf of a blob.
func FuzzArrow(f *testing.F) {
	for _, data := range SmallFiles(f, "foreign/testdata/*.arrow*") {
		f.Add(data)
	}
	for i, arr := range arrowSamples() {
		f.Add(streamOf(arr))
		f.Add(streamOf(arr, []arrowipc.Option{arrowipc.WithLZ4(), arrowipc.WithZstd()}[i%2]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		leaf, err := ipc.Parse(data, nil)
		if err != nil {
			return
		}
		blob := Must(encode.Marshal(value.Named{Name: leaf.Name, Value: leaf.Stream}))
		v := decode.Parse(blob, decode.WithLimits(Tight))
		var tbl arrow.Table
		InProportion(t, v.Budget(), func() { tbl, err = table.From(v) })
		checkKind(t, err)
		if invalid := decode.Verify(blob, decode.WithLimits(Tight)); !limited(invalid) && !limited(err) {
			require.Equal(t, err == nil, invalid == nil, "From: %v, Verify: %v", err, invalid)
		}
		if err != nil {
			return
		}
		rows, err := rowsOf(v)
		checkKind(t, err)
		require.NotErrorIs(t, err, format.ErrCorrupt)
		rewritten := Must(encode.Marshal(tbl))
		require.NoError(t, decode.Verify(rewritten))
		if err == nil {
			requireSame(t, rows, Must(rowsOf(decode.Parse(rewritten))))
		}
	})
}

func rowsOf(v decode.Value) (rows []value.Dict, err error) {
	for row, err := range table.Rows(v) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// streamOf returns a batch of one column as arrow-go writes it.
func streamOf(arr arrow.Array, options ...arrowipc.Option) []byte {
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arr.DataType(), Nullable: true}}, nil)
	var out bytes.Buffer
	w := arrowipc.NewWriter(&out, append(options, arrowipc.WithSchema(schema))...)
	Must(0, w.Write(array.NewRecordBatch(schema, []arrow.Array{arr}, -1)))
	Must(0, w.Close())
	return out.Bytes()
}

// arrowSamples has an array of each layout.
func arrowSamples() []arrow.Array {
	number, text, fixed := arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String, arrow.FixedWidthTypes
	fields := []arrow.Field{{Name: "n", Type: number, Nullable: true}, {Name: "s", Type: text, Nullable: true}}
	dictionary, codes := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, []int8{3, 7}
	all := []arrow.Array{array.NewNull(3)}
	for _, sample := range []struct {
		json  string
		types []arrow.DataType
	}{
		{`[1, null, 3]`, []arrow.DataType{
			number, fixed.Float16, &arrow.Decimal128Type{Precision: 9, Scale: 2}, fixed.Date32, fixed.Time64ns, fixed.Duration_ms,
			&arrow.TimestampType{Unit: arrow.Second, TimeZone: "+01:00"},
		}},
		{`["é", null, "too long to be inline", "é"]`, []arrow.DataType{
			text, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.StringView, dictionary, arrow.RunEndEncodedOf(number, text),
		}},
		{`[[1, 2], null, [3, null]]`, []arrow.DataType{
			arrow.ListOf(number), arrow.LargeListOf(number), arrow.ListViewOf(number), arrow.FixedSizeListOf(2, number),
		}},
		{`[[3, 1], [7, "a"], [3, null]]`, []arrow.DataType{arrow.SparseUnionOf(fields, codes), arrow.DenseUnionOf(fields, codes)}},
		{`[true, null, false]`, []arrow.DataType{fixed.Boolean}},
		{`["AAE=", null]`, []arrow.DataType{arrow.BinaryTypes.Binary, &arrow.FixedSizeBinaryType{ByteWidth: 2}}},
		{`[{"n": 1, "s": "a"}, null, {}]`, []arrow.DataType{arrow.StructOf(fields...)}},
		{`[[{"key": "a", "value": 1}], null, []]`, []arrow.DataType{arrow.MapOf(text, number)}},
		{`[["a", "a"], null, ["b"]]`, []arrow.DataType{arrow.ListOf(dictionary)}},
	} {
		for _, dt := range sample.types {
			arr, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader(sample.json))
			all = append(all, Must(arr, err))
		}
	}
	return all
}
