package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/table/internal/stream"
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
	return value.Named{Name: name, Value: encode.Deferred{Size: pieces.Size, Write: pieces.Write}}, nil
}

func plan(x any) (name string, pieces *stream.Pieces, err error) {
	err = guard(nil, func() (err error) {
		var c stream.Contents
		switch x := x.(type) {
		case arrow.Table:
			name, c = nameTable, tableContents(x)
		case arrow.RecordBatch:
			name, c = nameBatch, stream.Contents{Schema: x.Schema(), Rows: x.NumRows(), Batches: 1}
			for _, column := range x.Columns() {
				c.Columns = append(c.Columns, []arrow.Array{array.NewSlice(column, 0, x.NumRows())})
			}
		case *arrow.Chunked:
			name, c = nameChunked, oneColumn("", x)
		case arrow.Array:
			name, c = nameArray, oneColumn("", chunk(x))
		case *arrow.Schema:
			name, c = nameSchema, stream.Contents{Schema: x}
		default:
			return fmt.Errorf("a %T is not Arrow data", x)
		}
		pieces, err = stream.Plan(c)
		return err
	})
	return name, pieces, err
}

func tableContents(t arrow.Table) stream.Contents {
	c := stream.Contents{Schema: t.Schema(), Rows: t.NumRows(), Batches: 1}
	for i := range int(t.NumCols()) {
		c.Columns = append(c.Columns, t.Column(i).Data().Chunks())
	}
	return c
}

func oneColumn(name string, column *arrow.Chunked) stream.Contents {
	schema := arrow.NewSchema([]arrow.Field{{Name: name, Type: column.DataType(), Nullable: true}}, nil)
	return stream.Contents{Schema: schema, Columns: [][]arrow.Array{column.Chunks()}, Rows: int64(column.Len())}
}

func chunk(arr arrow.Array) *arrow.Chunked {
	return arrow.NewChunked(arr.DataType(), []arrow.Array{arr})
}

// Pack copies a table, batch, chunked array, array or schema into its stored
// form. Marshaling does not need it.
func Pack(x any) (value.Arrow, error) {
	name, pieces, err := plan(x)
	if err != nil {
		return value.Arrow{}, err
	}
	out := bytes.NewBuffer(mem.Aligned(int(pieces.Size))[:0])
	if err := mem.Guard(nil, func() error { return pieces.Write(out) }); err != nil {
		return value.Arrow{}, err
	}
	t, err := tensor.New(out.Bytes())
	return value.Arrow{Name: name, Stream: t}, err
}

// Validate checks Arrow data that was put together from untrusted buffers.
// Unlike arrow-go's validation, it never panics.
func Validate(data arrow.ArrayData) error {
	return mem.Guard(nil, func() error { return stream.Validate(data) })
}

// ParseIPC returns the table in an Arrow IPC file or stream, still unopened. It
// is a view of data, unless the file's batches are out of order. owner, which may
// be nil, says whether data can still be read.
func ParseIPC(data []byte, owner tensor.Owner) (value.Arrow, error) {
	err := mem.Guard(owner, func() (err error) {
		data, err = stream.Extract(data)
		return err
	})
	if err != nil {
		return value.Arrow{}, err
	}
	t, err := tensor.New(data)
	if err != nil {
		return value.Arrow{}, err
	}
	t.SetOwner(owner)
	return value.Arrow{Name: nameTable, Stream: t}, nil
}

// WriteIPC writes t as an Arrow IPC file, which is also Feather version 2.
func WriteIPC(w io.Writer, t arrow.Table) error {
	var pieces *stream.Pieces
	err := guard(nil, func() (err error) {
		if pieces, err = stream.PlanFile(tableContents(t)); !errors.Is(err, stream.ErrReplacement) {
			return err
		}
		if t, err = array.UnifyTableDicts(memory.DefaultAllocator, t); err != nil {
			return fmt.Errorf("%w: %w", stream.ErrReplacement, err)
		}
		pieces, err = stream.PlanFile(tableContents(t))
		return err
	})
	if err != nil {
		return err
	}
	return mem.Guard(nil, func() error { return pieces.Write(w) })
}
