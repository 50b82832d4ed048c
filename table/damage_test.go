package table_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowipc "github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/option"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/value"
)

func TestBadOffsetsFailBeforeAnyValue(t *testing.T) {
	blob := marshal(t, map[string]any{"t": single(parse(t, stringType, `["ab", "cd"]`))})
	copy(blob[bytes.Index(blob, mem.Bytes([]int32{0, 2, 4})):], mem.Bytes([]int32{0, 900, 4}))
	_, err := table.From(decode.Parse(blob).Get("t"))
	require.ErrorIs(t, err, format.ErrCorrupt)
	require.ErrorContains(t, err, `$.t: column "x"`)
	require.ErrorContains(t, err, "900")
	require.ErrorContains(t, decode.Verify(blob), "900")
	_, err = table.From(decode.Parse(blob, decode.Trusted()).Get("t"))
	require.NoError(t, err)
}

func TestValidate(t *testing.T) {
	ints := func(xs ...int32) []byte { return mem.Bytes(xs) }
	data := func(dt arrow.DataType, rows, nulls int, children []arrow.Array, buffers ...[]byte) arrow.ArrayData {
		var list []*memory.Buffer
		for _, b := range buffers {
			list = append(list, memory.NewBufferBytes(b))
		}
		var kids []arrow.ArrayData
		for _, child := range children {
			kids = append(kids, child.Data())
		}
		return array.NewData(dt, rows, list, kids, nulls, 0)
	}
	two, texts := parse(t, int32Type, `[2, 1]`), parse(t, stringType, `["a", "b"]`)
	one, both, view := []arrow.Array{two}, []arrow.Array{two, texts}, arrow.BinaryTypes.StringView
	dictionary := &arrow.DictionaryType{IndexType: int32Type, ValueType: stringType}
	indices := data(dictionary, 1, 0, nil, nil, ints(2)).(*array.Data)
	indices.SetDictionary(texts.Data())
	prefixed := func(prefix string, offset int32) []byte {
		return slices.Concat(ints(13), []byte(prefix), ints(0, offset))
	}
	for cause, bad := range map[string]arrow.ArrayData{
		"too short for 3 rows":   data(int32Type, 3, 0, nil, nil, ints(1, 2)),
		"has 1 buffers":          data(int32Type, 0, 0, nil, nil),
		"cannot have 1 nulls":    data(int32Type, 1, 1, nil, nil, ints(1)),
		"not 1 as stated":        data(int32Type, 1, 1, nil, []byte{1}, ints(1)),
		"row 0 is not UTF-8":     data(stringType, 2, 0, nil, nil, ints(0, 1, 2), []byte("é")),
		"offset 1 is 3":          data(arrow.ListOf(int32Type), 1, 0, one, nil, ints(0, 3)),
		"not of type utf8":       data(arrow.ListOf(stringType), 1, 0, one, nil, ints(0, 1)),
		"has 0 children":         data(arrow.ListOf(stringType), 1, 0, nil, nil, ints(0, 1)),
		"2 items at 1":           data(arrow.ListViewOf(int32Type), 1, 0, one, nil, ints(1), ints(2)),
		"a child of 2 rows":      data(arrow.FixedSizeListOf(3, int32Type), 1, 0, one, nil),
		"badly padded":           data(view, 1, 0, nil, nil, ints(0, 0, 0, 1)),
		"row 0 is out of range":  data(view, 1, 0, nil, nil, prefixed("aaaa", 1), []byte("aaaaaaaaaaaaa")),
		"wrong prefix":           data(view, 1, 0, nil, nil, prefixed("bbbb", 0), []byte("aaaaaaaaaaaaa")),
		"row 2 is not UTF-8":     data(view, 3, 0, nil, nil, slices.Concat(prefixed("aaaa", 0), prefixed("aaaa", 0), prefixed("aaaa", 1)), []byte("aaaaaaaaaaaaaé")),
		"unknown type code -1":   data(arrow.SparseUnionOf(twoFields, []int8{3, 7}), 1, 0, both, nil, []byte{255}),
		"out of range or order":  data(arrow.DenseUnionOf(twoFields, []int8{3, 7}), 2, 0, both, nil, []byte{3, 3}, ints(1, 0)),
		"run 1 ends at 1":        data(arrow.RunEndEncodedOf(int32Type, stringType), 1, 0, both, nil),
		"cover 1 rows of 2":      data(arrow.RunEndEncodedOf(int32Type, stringType), 2, 0, []arrow.Array{array.NewSlice(two, 1, 2), texts}, nil),
		"index 2":                indices,
		"child array is missing": data(dictionary, 1, 0, nil, nil, ints(0)),
	} {
		require.ErrorContains(t, ipc.Validate(bad), cause)
	}
	require.NoError(t, ipc.Validate(data(stringType, 1, 1, nil, []byte{0}, ints(0, 1), []byte{0xFF})), "a null may hide anything")
	for name, arr := range samples(t) {
		require.NoError(t, ipc.Validate(arr.Data()), name)
	}
}

func TestLongTextIsCheckedToItsEnd(t *testing.T) {
	const rows = 1 << 19
	offsets, chars := make([]int64, rows+1), bytes.Repeat([]byte("a"), rows)
	for i := range offsets {
		offsets[i] = int64(i)
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(mem.Bytes(offsets)), memory.NewBufferBytes(chars)}
	data := array.NewData(arrow.BinaryTypes.LargeString, rows, buffers, nil, 0, 0)
	require.NoError(t, ipc.Validate(data))
	for _, row := range []int{0, rows / 2, rows/2 + 1, rows - 1} {
		chars[row] = 0xFF
		require.ErrorContains(t, ipc.Validate(data), fmt.Sprintf("row %d is not", row))
		chars[row] = 'a'
	}
}

func TestInvalidDataIsRefusedWhenWritten(t *testing.T) {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	b.Append("\xFF")
	_, err := offband.Marshal(map[string]any{"t": single(b.NewArray())})
	require.Regexp(t, `\$\.t: .*column "x".*UTF-8`, err)
}

func TestNamesAndZonesAreUTF8(t *testing.T) {
	for _, field := range []arrow.Field{{Name: "\xFF", Type: int32Type}, {Type: &arrow.TimestampType{TimeZone: "\xFF"}}} {
		schema := arrow.NewSchema([]arrow.Field{{Type: arrow.StructOf(field)}}, nil)
		_, err := offband.Marshal(schema)
		require.ErrorContains(t, err, "not UTF-8")
		_, err = table.From(decode.ValueOf(stored(streamOf(t, array.NewTableFromRecords(schema, nil)))))
		require.ErrorContains(t, err, "not UTF-8")
	}
}

func TestNameMustFitItsStream(t *testing.T) {
	arr := parse(t, int64Type, `[1]`)
	stream := Must(table.Pack(single(arr, arr))).Stream
	for _, name := range []string{"arrow.batch", "arrow.array", "arrow.schema"} {
		require.ErrorContains(t, decode.Verify(marshal(t, value.Named{Name: name, Value: stream})), "2 batches")
	}
	require.Error(t, decode.Verify(marshal(t, value.Named{Name: "arrow.table", Value: vector[int16](1, 2)})))
	require.ErrorContains(t, decode.Verify(marshal(t, stored(append(Must(stream.Bytes()), 1)))), "1 bytes follow")
}

func zerosTable(t *testing.T, size int) []byte {
	data := array.NewData(arrow.PrimitiveTypes.Uint8, size, []*memory.Buffer{nil, memory.NewBufferBytes(make([]byte, size))}, nil, 0, 0)
	return streamOf(t, single(array.MakeFromData(data)), arrowipc.WithZstd())
}

func TestDeclaredSizesAreLimited(t *testing.T) {
	stream := zerosTable(t, 123456)
	binary.LittleEndian.PutUint64(stream[bytes.LastIndex(stream, binary.LittleEndian.AppendUint64(nil, 123456)):], math.MaxInt32)
	_, err := table.From(decode.Parse(marshal(t, stored(stream))))
	require.ErrorIs(t, err, format.ErrLimit)
}

func TestTablesShareOneBudget(t *testing.T) {
	one, limits := stored(zerosTable(t, 1<<20)), decode.WithLimits(format.Limits{Floor: 3 << 20 / format.InflatedFloors})
	var tables []arrow.Table
	require.NoError(t, decode.Unmarshal(marshal(t, []any{one, one}), &tables, limits))
	many := marshal(t, slices.Repeat([]any{one}, 8))
	require.ErrorIs(t, decode.Unmarshal(many, &tables, limits), format.ErrLimit)
	require.ErrorIs(t, decode.Verify(many, limits), format.ErrLimit)
}

// A schema of a few hundred bytes, whose structs each have one child twice.
func TestSharedFieldsAreLimited(t *testing.T) {
	b := flatbuffers.NewBuilder(0)
	b.StartObject(0)
	empty, children := b.EndObject(), flatbuffers.UOffsetT(0)
	for range 40 {
		b.StartObject(6)
		b.PrependUint8Slot(2, 13, 0)
		b.PrependUOffsetTSlot(3, empty, 0)
		b.PrependUOffsetTSlot(5, children, 0)
		field := b.EndObject()
		children = b.CreateVectorOfTables([]flatbuffers.UOffsetT{field, field})
	}
	b.StartObject(2)
	b.PrependUOffsetTSlot(1, children, 0)
	schema := b.EndObject()
	b.StartObject(3)
	b.PrependInt16Slot(0, 4, 0)
	b.PrependUint8Slot(1, 1, 0)
	b.PrependUOffsetTSlot(2, schema, 0)
	b.Finish(b.EndObject())
	stream := append(binary.LittleEndian.AppendUint32(nil, uint32(len(b.FinishedBytes()))), b.FinishedBytes()...)
	_, err := table.From(decode.Parse(marshal(t, stored(stream))))
	require.ErrorIs(t, err, format.ErrLimit)
}

func TestRowsAreLimited(t *testing.T) {
	nulls := array.NewNull(math.MaxInt32 - 8)
	list := array.NewData(arrow.ListOf(arrow.Null), 1, []*memory.Buffer{nil, memory.NewBufferBytes(mem.Bytes([]int32{0, math.MaxInt32 - 8}))},
		[]arrow.ArrayData{nulls.Data()}, 0, 0)
	word := parse(t, stringType, `["`+strings.Repeat("x", 1<<14)+`"]`)
	repeated := array.NewRunEndEncodedArray(parse(t, int32Type, `[40000]`), word, 40000, 0)
	for _, x := range []any{nulls, array.MakeFromData(list), repeated, array.NewTable(arrow.NewSchema(nil, nil), nil, math.MaxInt32)} {
		var last error
		for _, last = range table.Rows(decode.Parse(marshal(t, x), decode.WithLimits(format.Limits{Floor: 1 << 12}))) {
		}
		require.ErrorIs(t, last, format.ErrLimit)
	}
}

// checkStream requires that a stream is refused, or else can be read in full and written again.
func checkStream(t *testing.T, data []byte) {
	stream, err := ipc.Parse(data, nil)
	if err != nil {
		return
	}
	v := decode.ValueOf(stream, option.InputSize(int64(len(data))), decode.WithLimits(format.Limits{Floor: 1 << 16, Expansion: 8}))
	tbl, err := table.From(v)
	if err != nil {
		return
	}
	for _, err := range table.Rows(v) {
		require.NotErrorIs(t, err, format.ErrCorrupt)
	}
	first := Must(table.Pack(tbl))
	second := Must(table.Pack(Must(table.From(decode.ValueOf(first)))))
	require.Equal(t, first.Stream.Size(), second.Stream.Size())
}

func TestEveryByteChanged(t *testing.T) {
	for name, arr := range samples(t) {
		t.Run(name, func(t *testing.T) {
			stream := streamOf(t, single(arr))
			for i := range stream {
				checkStream(t, stream[:i])
				for _, flip := range []byte{1, 0x80} {
					changed := slices.Clone(stream)
					changed[i] ^= flip
					checkStream(t, changed)
				}
			}
		})
	}
}
