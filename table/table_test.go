package table_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	arrowipc "github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
)

func requireEqual(t testing.TB, want, got arrow.Array) {
	t.Helper()
	require.True(t, array.Equal(want, got), "want %v\ngot  %v", want, got)
}

func TestEverySliceIsReadByUsAndByArrowGo(t *testing.T) {
	for name, whole := range samples(t) {
		t.Run(name, func(t *testing.T) {
			cells := cellsOf(t, whole)
			for lo := range whole.Len() + 1 {
				for hi := lo; hi <= whole.Len(); hi++ {
					slice := array.NewSlice(whole, int64(lo), int64(hi))
					require.Equal(t, append([]any(nil), cells[lo:hi]...), cellsOf(t, slice))
					r := Must(arrowipc.NewReader(bytes.NewReader(Must(Must(table.Pack(slice)).Stream.Bytes()))))
					require.True(t, r.Next(), "%v", r.Err())
					if hi > lo {
						requireEqual(t, slice, r.RecordBatch().Column(0))
					}
				}
			}
		})
	}
}

func TestReadsWhatArrowGoWrites(t *testing.T) {
	for name, arr := range samples(t) {
		for _, opts := range [][]arrowipc.Option{nil, {arrowipc.WithLZ4()}, {arrowipc.WithZstd()}, {arrowipc.WithZstd(), arrowipc.WithMinSpaceSavings(0.9)}} {
			got, err := table.From(decode.ValueOf(stored(streamOf(t, single(arr), opts...))))
			require.NoError(t, err, name)
			requireEqual(t, arr, got.Column(0).Data().Chunk(0))
		}
	}
}

func TestStructFields(t *testing.T) {
	type bundle struct {
		Table   arrow.Table
		Batch   arrow.RecordBatch
		Chunked *arrow.Chunked
		Array   arrow.Array
		Schema  *arrow.Schema
		None    arrow.Table
		Many    []arrow.Table
	}
	a, b := parse(t, int64Type, `[1, 2, null]`), parse(t, stringType, `["x", "y", "z"]`)
	meta := arrow.NewMetadata([]string{"k"}, []string{"v"})
	schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: int64Type, Nullable: true, Metadata: meta}}, &meta)
	uneven := tableOf([]string{"a", "b"}, []arrow.Array{a, a}, []arrow.Array{array.NewSlice(b, 0, 1), b, array.NewSlice(b, 1, 3)})
	in := bundle{uneven, array.NewRecordBatch(schema, []arrow.Array{a}, 3), uneven.Column(1).Data(), b, schema, nil, []arrow.Table{single(a), single(b)}}
	out := roundTrip(t, in)
	require.True(t, array.TableEqual(in.Table, out.Table))
	require.True(t, array.RecordEqual(in.Batch, out.Batch))
	require.True(t, array.ChunkedEqual(in.Chunked, out.Chunked))
	requireEqual(t, b, out.Array)
	require.Equal(t, schema.String(), out.Schema.String())
	require.Nil(t, out.None)
	require.True(t, array.TableEqual(in.Many[1], out.Many[1]))
	require.NoError(t, decode.Verify(marshal(t, in)))

	root := decode.Parse(marshal(t, in))
	require.ErrorContains(t, root.Get("Table").Unmarshal(new(arrow.RecordBatch)), "$.Table: the rows are in several chunks")
	require.ErrorContains(t, root.Get("Table").Unmarshal(new(arrow.Array)), "2 columns")
	require.ErrorContains(t, root.Get("Chunked").Unmarshal(new(arrow.Array)), "several chunks")
	var empty arrow.RecordBatch
	require.NoError(t, root.Get("Schema").Unmarshal(&empty))
	require.Zero(t, empty.NumRows())
	for key, cause := range map[string]string{"Many": "$.Many: a list is not a table", "None": "nil is not a table", "x": "x"} {
		_, err := table.From(root.Get(key))
		require.ErrorContains(t, err, cause)
	}
	_, err := table.Pack(1)
	require.ErrorContains(t, err, "not Arrow data")
}

func TestRowsWithoutColumnsAndLongColumns(t *testing.T) {
	require.EqualValues(t, 7, roundTrip(t, array.NewTable(arrow.NewSchema(nil, nil), nil, 7)).NumRows())
	long := single(parse(t, int64Type, `[1, 2, 3]`))
	short := array.NewTable(long.Schema(), []arrow.Column{*long.Column(0)}, 2)
	require.Equal(t, []any{int64(1), int64(2)}, cellsOf(t, short))
}

func TestRegisteredExtension(t *testing.T) {
	arr := parse(t, extensions.NewUUIDType(), `["00000000-0000-0000-0000-000000000001", null]`)
	requireEqual(t, arr, roundTrip(t, arr))
	require.Equal(t, []any{append(make([]byte, 15), 1), nil}, cellsOf(t, arr))
}

func TestUnknownExtensionOutlivesItsField(t *testing.T) {
	arr := parse(t, int64Type, `[1, null]`)
	meta := arrow.NewMetadata([]string{arrowipc.ExtensionMetadataKeyName, arrowipc.ExtensionTypeKeyName}, []string{"{}", "tests.unknown"})
	schema := arrow.NewSchema([]arrow.Field{{Type: int64Type, Nullable: true, Metadata: meta}}, nil)
	var alone arrow.Array
	require.NoError(t, offband.Unmarshal(marshal(t, array.NewRecordBatch(schema, []arrow.Array{arr}, 2)), &alone))
	requireEqual(t, arr, alone.(array.ExtensionArray).Storage())
	require.Equal(t, schema.String(), Must(table.From(decode.Parse(marshal(t, alone)))).Schema().String())
}

func requireInside(t *testing.T, blob []byte, data arrow.ArrayData) {
	t.Helper()
	for _, buffer := range data.Buffers() {
		if buffer != nil && buffer.Len() > 0 {
			offset := mem.Address(buffer.Bytes()) - mem.Address(blob)
			require.Less(t, offset, uintptr(len(blob)), "%s was copied", data.DataType())
			require.Zero(t, offset%64)
		}
	}
	for _, child := range data.Children() {
		requireInside(t, blob, child)
	}
	if data.DataType().ID() == arrow.DICTIONARY {
		requireInside(t, blob, data.Dictionary())
	}
}

func TestReadingCopiesNothing(t *testing.T) {
	for _, arr := range samples(t) {
		blob := marshal(t, single(arr, arr))
		for _, chunk := range Must(table.From(decode.Parse(blob))).Column(0).Data().Chunks() {
			requireInside(t, blob, chunk.Data())
		}
	}
}

func TestMisalignedStreamIsCopied(t *testing.T) {
	arr := parse(t, int64Type, `[1, 2, 3]`)
	odd := append(mem.Aligned(4096)[:1], streamOf(t, single(arr))...)[1:]
	got := Must(table.From(decode.ValueOf(stored(odd)))).Column(0).Data().Chunk(0)
	requireEqual(t, arr, got)
	require.Zero(t, mem.Address(got.Data().Buffers()[1].Bytes())%8)
}

func TestSliceHoldsNoOtherRow(t *testing.T) {
	const rows = 3000
	plain, lists, unions := make([]string, rows), make([]string, rows), make([]string, rows)
	for i := range rows {
		word := fmt.Sprintf(`"SECRET of row %06d"`, i)
		if i < 3 || i >= 1500 && i < 1503 {
			word = fmt.Sprintf(`"public in row %06d"`, i)
		}
		plain[i], lists[i], unions[i] = word, "["+word+"]", "[7, "+word+"]"
	}
	dictionary := &arrow.DictionaryType{IndexType: int32Type, ValueType: stringType}
	for items, types := range map[*[]string][]arrow.DataType{
		&plain:  {stringType, arrow.BinaryTypes.StringView, dictionary, arrow.RunEndEncodedOf(int32Type, stringType)},
		&lists:  {arrow.ListOf(dictionary), arrow.ListViewOf(arrow.BinaryTypes.StringView), arrow.FixedSizeListOf(1, stringType)},
		&unions: {arrow.SparseUnionOf(twoFields, []int8{3, 7}), arrow.DenseUnionOf(twoFields, []int8{3, 7})},
	} {
		for _, dt := range types {
			whole := parse(t, dt, "["+strings.Join(*items, ",")+"]")
			for _, start := range []int64{0, 1500} {
				slice := array.NewSlice(whole, start, start+3)
				blob := marshal(t, slice)
				require.NotContains(t, string(blob), "SEC", "%s", dt)
				require.Less(t, len(blob), 2048, "%s", dt)
				require.Equal(t, cellsOf(t, whole)[start:start+3], cellsOf(t, slice))
			}
		}
	}
}

func TestListViewsWithGapsOverRuns(t *testing.T) {
	child := parse(t, arrow.RunEndEncodedOf(int32Type, stringType), `["a", "a", "a", "SECRET", "b", "b", "b", "c"]`)
	buffer := func(xs ...int32) *memory.Buffer { return memory.NewBufferBytes(mem.Bytes(xs)) }
	buffers := []*memory.Buffer{nil, buffer(6, 0, 2, 4, 0), buffer(2, 1, 1, 1, 1)}
	arr := array.MakeFromData(array.NewData(arrow.ListViewOf(child.DataType()), 5, buffers, []arrow.ArrayData{child.Data()}, 0, 0))
	require.Equal(t, []any{[]any{"b", "c"}, []any{"a"}, []any{"a"}, []any{"b"}, []any{"a"}}, cellsOf(t, arr))
	require.NotContains(t, string(marshal(t, arr)), "SECRET")
}

func TestDictionariesThatDiffer(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: int32Type, ValueType: arrow.PrimitiveTypes.Float64}
	tbl := single(parse(t, dt, `[1.0]`), parse(t, dt, `[1.0]`), parse(t, dt, `[1.0000001]`))
	want := []any{1.0, 1.0, 1.0000001}
	require.Equal(t, want, cellsOf(t, tbl))
	var file bytes.Buffer
	require.NoError(t, ipc.WriteFile(&file, tbl))
	require.Equal(t, want, cellsOf(t, Must(ipc.Parse(file.Bytes(), nil))))

	growing := single(parse(t, dt, `[1]`), parse(t, dt, `[1, 2]`))
	require.Equal(t, []any{1.0, 1.0, 2.0}, cellsOf(t, stored(streamOf(t, growing, arrowipc.WithDictionaryDeltas(true)))))
}

func TestIPCFiles(t *testing.T) {
	for name, arr := range samples(t) {
		var out bytes.Buffer
		require.NoError(t, ipc.WriteFile(&out, single(arr, arr)), name)
		file := append(mem.Aligned(out.Len())[:0], out.Bytes()...)
		theirs := Must(arrowipc.NewMappedFileReader(file))
		require.Equal(t, 2, theirs.NumRecords())
		requireEqual(t, arr, Must(theirs.RecordBatch(1)).Column(0))

		open := func() arrow.Array {
			return Must(table.From(decode.ValueOf(Must(ipc.Parse(file, nil))))).Column(0).Data().Chunk(1)
		}
		requireInside(t, file, open().Data())
		copy(file[8:], "unframed") // the footer alone says what a file holds
		requireEqual(t, arr, open())
		_, err := ipc.Parse(file[:len(file)-1], nil)
		require.ErrorContains(t, err, "cut short")
	}
}

func TestClosedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.ofb")
	require.NoError(t, offband.WriteFile(path, single(parse(t, stringType, `["a", "b"]`))))
	f := Must(offband.Open(path))
	kept := Must(f.Root().Any())
	var errs []error
	for _, err := range table.Rows(f.Root()) {
		errs = append(errs, err)
		require.NoError(t, f.Close())
	}
	require.Equal(t, []error{nil, tensor.ErrClosed}, errs)
	_, err := table.From(decode.ValueOf(kept))
	require.ErrorIs(t, err, tensor.ErrClosed)
}

func TestGoldFiles(t *testing.T) {
	corpus := os.Getenv("OFFBAND_CORPUS")
	if corpus == "" {
		t.Skip("OFFBAND_CORPUS is not set")
	}
	paths := Must(filepath.Glob(filepath.Join(corpus, "arrow-testing", "*", "*.arrow_file")))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		if !mem.LittleEndian && (strings.Contains(path, "_view") || strings.Contains(path, "run_end")) {
			// arrow-go cannot swap these, so there is only our validation to go by.
			require.NotEmpty(t, rowsOf(t, decode.ValueOf(Must(ipc.Parse(Must(os.ReadFile(path)), nil)))))
			continue
		}
		theirs := Must(arrowipc.NewFileReader(bytes.NewReader(Must(os.ReadFile(path)))))
		var batches []arrow.RecordBatch
		for i := range theirs.NumRecords() {
			batches = append(batches, Must(theirs.RecordBatchAt(i)))
		}
		want := array.NewTableFromRecords(theirs.Schema(), batches)
		for _, path := range []string{path, strings.TrimSuffix(path, "arrow_file") + "stream"} {
			data := Must(os.ReadFile(path))
			before := slices.Clone(data)
			got, err := table.From(decode.ValueOf(Must(ipc.Parse(data, nil))))
			require.NoError(t, err, path)
			require.Equal(t, before, data, "%s was changed", path)
			require.Equal(t, Must(table.Pack(want)).Stream.Size(), Must(table.Pack(got)).Stream.Size(), path)
			require.Equal(t, fmt.Sprint(rowsOf(t, decode.Parse(marshal(t, want)))), fmt.Sprint(rowsOf(t, decode.Parse(marshal(t, got)))), path)
			if !strings.Contains(path, "map_non_canonical") { // its file and its stream name their fields differently
				require.True(t, array.TableEqual(want, roundTrip(t, got)), path)
			}
		}
	}
}

func TestAnOpenedTableIsAWholeArrowTable(t *testing.T) {
	original := cities()
	opened := roundTrip(t, original)
	require.Equal(t, original.String(), opened.String())
	require.Same(t, opened.Column(1), opened.Column(1))
	wider := Must(opened.AddColumn(0, opened.Column(1).Field(), *opened.Column(1)))
	require.Equal(t, opened.NumCols()+1, wider.NumCols())
	wider.Release()
	opened.Retain()
	opened.Release()
	require.True(t, array.TableEqual(original, opened))
}

func TestLargeTablesOfSmallChunksAreCopiedWhole(t *testing.T) {
	b := array.NewInt32Builder(memory.DefaultAllocator)
	chunks := make([]arrow.Array, 300)
	for i := range chunks {
		for j := range 4001 {
			b.Append(int32(i<<16 | j))
		}
		chunks[i] = b.NewArray()
	}
	original := tableOf([]string{"a", "b"}, chunks, chunks)
	require.True(t, array.TableEqual(original, roundTrip(t, original)))
	require.True(t, array.TableEqual(original, Must(table.From(decode.ValueOf(Must(table.Pack(original)))))))
}
