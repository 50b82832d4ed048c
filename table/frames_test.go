package table_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	. "github.com/offband-format/offband/internal/testkit"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func framesOf(t testing.TB, x any, opts ...encode.Option) (blob []byte, frames [][]byte) {
	t.Helper()
	blob, frames, err := Must(encode.New(x, opts...)).Frames()
	require.NoError(t, err)
	return blob, frames
}

func throughFrames(t testing.TB, x any) decode.Value {
	t.Helper()
	blob, frames := framesOf(t, x, encode.Checksums(true))
	require.NoError(t, decode.Verify(blob, decode.Buffers(frames...)))
	return decode.Parse(blob, decode.Buffers(frames...))
}

func minorOf(blob []byte) int { return Must(format.ParseHeader(blob)).Minor }

// requireSameMemory requires that each buffer of got is where want has it.
func requireSameMemory(t *testing.T, want, got arrow.ArrayData) {
	t.Helper()
	for i, buffer := range got.Buffers() {
		if buffer != nil && buffer.Len() > 0 {
			require.Equal(t, mem.Address(want.Buffers()[i].Bytes()), mem.Address(buffer.Bytes()), "buffer %d of %s", i, got.DataType())
		}
	}
	for i, child := range got.Children() {
		requireSameMemory(t, want.Children()[i], child)
	}
	if got.DataType().ID() == arrow.DICTIONARY {
		requireSameMemory(t, want.Dictionary(), got.Dictionary())
	}
}

func TestFramesAreTheArraysOwnMemory(t *testing.T) {
	for name, arr := range samples(t) {
		t.Run(name, func(t *testing.T) {
			// Once through a blob, as builders leave any offset under a null or an empty row.
			arr = roundTrip(t, arr)
			carried := Must(throughFrames(t, single(arr, arr)).Any())
			got := Must(table.From(throughFrames(t, carried))).Column(0).Data().Chunks()
			require.Len(t, got, 2)
			for _, chunk := range got {
				requireEqual(t, arr, chunk)
				requireSameMemory(t, arr.Data(), chunk.Data())
			}
		})
	}
}

func TestEverySliceAsFrames(t *testing.T) {
	for name, whole := range samples(t) {
		for lo := range whole.Len() + 1 {
			for hi := lo; hi <= whole.Len(); hi++ {
				slice := array.NewSlice(whole, int64(lo), int64(hi))
				v, blob := throughFrames(t, slice), marshal(t, slice)
				require.Equal(t, rowsOf(t, decode.Parse(blob)), rowsOf(t, v), name)
				// The frames have no byte that the one stream lacks.
				joined := Must(Must(Must(v.Any()).(value.Arrow).Joined()).Bytes())
				require.True(t, bytes.Contains(blob, joined), name)
			}
		}
	}
}

func TestASliceKeepsItsValuesInPlace(t *testing.T) {
	small, words := parse(t, arrow.PrimitiveTypes.Int8, `[1, 2, null, 4]`), parse(t, stringType, `["SECRET!", "b", "c", "SECRET"]`)
	part := tableOf([]string{"n", "s"}, []arrow.Array{array.NewSlice(small, 1, 3)}, []arrow.Array{array.NewSlice(words, 1, 3)})
	_, frames := framesOf(t, part)
	require.NotContains(t, string(bytes.Join(frames, nil)), "SEC")
	got := Must(table.From(throughFrames(t, part)))
	for column, at := range [][2]int{{1, 1}, {2, 7}} {
		want := part.Column(column).Data().Chunk(0).Data().Buffers()[at[0]].Bytes()[at[1]:]
		require.Equal(t, mem.Address(want), mem.Address(got.Column(column).Data().Chunk(0).Data().Buffers()[at[0]].Bytes()))
	}
}

func TestOnlyFramesWithPiecesSayVersion11(t *testing.T) {
	tbl := single(parse(t, int64Type, `[1, 2, null]`))
	plan := Must(encode.New(tbl))
	blob, _, err := plan.Frames()
	require.NoError(t, err)
	require.Equal(t, 1, minorOf(blob))
	require.Equal(t, marshal(t, tbl), Must(plan.Bytes()))
	require.Equal(t, 0, minorOf(marshal(t, tbl)))
	for _, x := range []any{tbl.Schema(), vector(1.5), Must(table.Pack(tbl))} {
		blob, _ = framesOf(t, x)
		require.Equal(t, 0, minorOf(blob))
	}
	carried := marshal(t, throughFrames(t, tbl))
	require.Equal(t, 0, minorOf(carried))
	require.True(t, array.TableEqual(tbl, Must(table.From(decode.Parse(carried)))))
}

func TestTablesInColumnsAsFrames(t *testing.T) {
	type row struct {
		Packed string `offband:"packed"`
		Values arrow.Array
		More   []any
	}
	arr := parse(t, int64Type, `[1, 2, 3]`)
	for _, n := range []int{2, 70} {
		rows := slices.Repeat([]row{{"packed", arr, slices.Repeat([]any{arr, 1}, n/2)}}, n)
		v := throughFrames(t, rows)
		for _, path := range [][]any{{0, "Values"}, {n - 1, "Values"}, {n - 1, "More", n - 2}} {
			var got arrow.Array
			require.NoError(t, v.Get(path...).Unmarshal(&got))
			requireEqual(t, arr, got)
			requireSameMemory(t, arr.Data(), got.Data())
		}
	}
}

func TestAPandasColumnAsFrames(t *testing.T) {
	words := parse(t, arrow.BinaryTypes.LargeString, `["a", null, "b"]`)
	got := Must(table.From(throughFrames(t, Must(table.ToFrame(single(words), "")))))
	requireSameMemory(t, words.Data(), got.Column(0).Data().Chunk(0).Data())
}

func TestPiecesMustBeCutAtTheBuffers(t *testing.T) {
	p := Must(throughFrames(t, parse(t, stringType, `["a", "bc"]`)).Any()).(value.Arrow).Pieces
	meta := Must(p[0].Bytes())
	for cause, pieces := range map[string][]any{
		"not the next piece":  {p[0], p[2], p[1]},
		"3 bytes at 64":       {p[0], p[1]},
		"not a multiple":      {p[0], p[1], p[2], p[2]},
		"end-of-stream":       {p[0], p[1], p[2], vector(make([]byte, 64)...)},
		"is empty":            {vector[byte](), p[0], p[1], p[2]},
		"12 bytes at 0":       {vector(slices.Concat(meta, make([]byte, 64))...), p[1], p[2]},
		"cut short":           {vector(meta[:64]...), vector(meta[64:]...), p[1], p[2]},
		"or a list of them":   {},
		"1-D uint8 tensor":    {p[0], vector[int32](0, 1, 3), p[2]},
		"not an Arrow stream": {p[0], p[1], []byte("abc")},
		"UTF-8":               {p[0], p[1], vector[byte]('a', 0xff, 'c')},
	} {
		err := decode.Verify(marshal(t, value.Named{Name: "arrow.array", Value: pieces}))
		require.ErrorIs(t, err, format.ErrCorrupt, cause)
		require.ErrorContains(t, err, cause)
	}
	_, err := encode.Marshal(value.Arrow{Name: "arrow.array", Pieces: []*tensor.Tensor{nil}})
	require.ErrorContains(t, err, "uint8")
}

func TestADamagedPieceIsNotCopied(t *testing.T) {
	blob, frames := framesOf(t, parse(t, int64Type, `[1, 2]`), encode.Checksums(true))
	frames[1] = slices.Clone(frames[1])
	frames[1][0] ^= 1
	v := decode.Parse(blob, decode.Buffers(frames...))
	_, opening := table.From(v)
	_, writing := encode.Marshal(v)
	for _, err := range []error{opening, writing, v.Unmarshal(new([]int64))} {
		require.ErrorContains(t, err, "checksum")
	}
}

func TestALongSliceHoldsNoOtherRowsEntries(t *testing.T) {
	dt := &arrow.DictionaryType{IndexType: int32Type, ValueType: int64Type}
	entries, indices := make([]string, 300), make([]string, 3000)
	for i := range indices {
		entries[i/10], indices[i] = strings.Repeat("1", 1+i/10%9), strconv.Itoa(i/10)
	}
	whole := array.NewDictionaryArray(dt, parse(t, int32Type, "["+strings.Join(indices, ",")+"]"), parse(t, int64Type, "["+strings.Join(entries, ",")+"]"))
	for _, part := range [][3]int{{0, 2000, 200}, {500, 3000, 250}, {5, 2900, 290}} {
		slice := array.NewSlice(whole, int64(part[0]), int64(part[1]))
		require.Equal(t, cellsOf(t, whole)[part[0]:part[1]], cellsOf(t, slice))
		require.Equal(t, part[2], roundTrip(t, slice).(*array.Dictionary).Dictionary().Len())
	}
}
