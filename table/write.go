package table

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/internal/tabular"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

func registerWriters() {
	encode.Register(deferred[arrow.Table])
	encode.Register(deferred[arrow.RecordBatch])
	encode.Register(deferred[*arrow.Chunked])
	encode.Register(deferred[arrow.Array])
	encode.Register(deferred[*arrow.Schema])
}

func deferred[T any](x T) (any, error) {
	name, pieces, err := plan(x)
	if err != nil {
		return nil, err
	}
	return value.Named{Name: name, Value: tabular.Stream{Size: pieces.Size, Write: pieces.Write, Into: pieces.Into, Pieces: pieces.Cut}}, nil
}

func plan(x any) (name string, pieces *ipc.Pieces, err error) {
	err = ipc.Guard(nil, func() (err error) {
		var c ipc.Contents
		switch x := x.(type) {
		case arrow.Table:
			name, c = names.ArrowTable, ipc.ContentsOf(x)
		case arrow.RecordBatch:
			name, c = names.ArrowBatch, ipc.Contents{Schema: x.Schema(), Rows: x.NumRows(), Batches: 1}
			for _, column := range x.Columns() {
				c.Columns = append(c.Columns, []arrow.Array{array.NewSlice(column, 0, x.NumRows())})
			}
		case *arrow.Chunked:
			name, c = names.ArrowChunked, oneColumn(x)
		case arrow.Array:
			name, c = names.ArrowArray, oneColumn(chunk(x))
		case *arrow.Schema:
			name, c = names.ArrowSchema, ipc.Contents{Schema: x}
		default:
			return fmt.Errorf("a %T is not Arrow data", x)
		}
		pieces, err = ipc.Plan(c)
		return err
	})
	return name, pieces, err
}

func oneColumn(column *arrow.Chunked) ipc.Contents {
	schema := arrow.NewSchema([]arrow.Field{{Type: column.DataType(), Nullable: true}}, nil)
	return ipc.Contents{Schema: schema, Columns: [][]arrow.Array{column.Chunks()}, Rows: int64(column.Len())}
}

func chunk(arr arrow.Array) *arrow.Chunked {
	return arrow.NewChunked(arr.DataType(), []arrow.Array{arr})
}

// Pack copies a table, batch, chunked array, array or schema into its stored
// form, which [decode.ValueOf] takes. Marshaling does not need it.
func Pack(x any) (value.Arrow, error) {
	name, pieces, err := plan(x)
	if err != nil {
		return value.Arrow{}, err
	}
	out := mem.Uninitialized(int(pieces.Size))
	if err := pieces.Into(out); err != nil {
		return value.Arrow{}, err
	}
	t, err := tensor.New(out)
	return value.Arrow{Name: name, Stream: t}, err
}
