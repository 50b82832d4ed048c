// Package arrow reads pickled pyarrow and polars data as Arrow IPC streams.
package arrow

import (
	"bytes"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/pickle5/internal/want"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

const (
	module = "pyarrow.lib"
	// nodeCost is about the memory of one type or array, built and serialized.
	nodeCost = 512
	maxDepth = 64 // as in Arrow's IPC readers
)

// Handlers knows pyarrow's containers and polars' frames and series.
func Handlers(g *vm.Global) *vm.Handler {
	switch {
	case g.In("polars") && g.Name == "DataFrame":
		return polars(names.PolarsFrame)
	case g.In("polars") && g.Name == "Series":
		return polars(names.PolarsSeries)
	case g.Module != module:
		return nil
	}
	switch g.Name {
	case "py_buffer":
		return want.Call(func(m *vm.Machine, o *vm.Object) any { return want.Buffer(m, want.Args(o, 1, 1)[0], "a buffer") })
	case "_restore_array":
		return packed(names.ArrowArray, reader.oneArray)
	case "chunked_array":
		return packed(names.ArrowChunked, reader.oneColumn)
	case "_reconstruct_record_batch":
		return packed(names.ArrowBatch, reader.batch)
	case "_reconstruct_table":
		return packed(names.ArrowTable, reader.table)
	case "schema":
		return packed(names.ArrowSchema, func(r reader, o *vm.Object) any { return r.schema(o) })
	}
	return nil
}

// polars pickles an IPC stream, which is used where it lies.
func polars(name string) *vm.Handler {
	return want.Build(func(m *vm.Machine, o *vm.Object) any {
		stream := want.Buffer(m, o.State, "a buffer")
		want.That(bytes.HasPrefix(want.OK(stream.Bytes()), []byte("\xff\xff\xff\xff")), "its state is not an Arrow IPC stream")
		return value.Arrow{Name: name, Stream: stream}
	})
}

// packed returns a handler that serializes what build makes. It runs late, so
// that a table's columns are copied once, as part of the table.
func packed(name string, build func(reader, *vm.Object) any) *vm.Handler {
	return want.Late(func(m *vm.Machine, o *vm.Object) any {
		packed := want.OK(table.Pack(build(reader{m: m}, o)))
		packed.Name = name
		return packed
	})
}

// A reader walks the inert calls that make up one container.
type reader struct {
	m     *vm.Machine
	depth int
}

func (r reader) deeper() reader {
	want.That(r.depth < maxDepth, "it is nested too deeply")
	r.m.Spend(nodeCost)
	return reader{r.m, r.depth + 1}
}

// call expects x to be a call of that function of pyarrow's, and returns its arguments.
func call(x any, name string, least, most int) []any {
	o, _ := x.(*vm.Object)
	if !o.Is(module, name) {
		panic(want.Unexpected(x, "a "+name))
	}
	return want.Args(o, least, most)
}

// An array or column is packed with a field, which carries its extension type.

func (r reader) oneArray(o *vm.Object) any {
	field, a := r.array(o)
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field}, nil), []arrow.Array{a}, int64(a.Len()))
}

func (r reader) oneColumn(o *vm.Object) any {
	field := r.dataType(want.Args(o, 2, 2)[1])
	return array.NewTableFromSlice(arrow.NewSchema([]arrow.Field{field}, nil), [][]arrow.Array{r.chunks(o)})
}

func (r reader) batch(o *vm.Object) any {
	args := want.Args(o, 2, 2)
	arrays, rows := r.arrays(args[0]), 0
	for i, a := range arrays {
		want.That(i == 0 || a.Len() == rows, "the columns differ in length")
		rows = a.Len()
	}
	return array.NewRecordBatch(r.schema(args[1]), arrays, int64(rows))
}

func (r reader) table(o *vm.Object) any {
	args := want.Args(o, 2, 2)
	var columns [][]arrow.Array
	for _, x := range want.List(r.m, args[0], "the columns") {
		columns = append(columns, r.chunks(x))
	}
	t := array.NewTableFromSlice(r.schema(args[1]), columns)
	for i := range columns {
		want.That(int64(t.Column(i).Len()) == t.NumRows(), "the columns differ in length")
	}
	// Every column is cut wherever any other's chunk ends.
	for _, chunks := range columns {
		r.m.Spend(int64(len(columns)) * int64(max(0, len(chunks)-1)) * unevenCost(columns[0], chunks))
	}
	return t
}

// unevenCost is the cost of each extra cut that a column's chunks cause.
func unevenCost(first, chunks []arrow.Array) int64 {
	for i, chunk := range chunks {
		if i >= len(first) || first[i].Len() != chunk.Len() {
			return nodeCost
		}
	}
	return 0
}

func (r reader) chunks(x any) []arrow.Array { return r.arrays(call(x, "chunked_array", 2, 2)[0]) }

func (r reader) arrays(x any) (arrays []arrow.Array) {
	for _, item := range want.List(r.m, x, "the arrays") {
		_, a := r.array(item)
		arrays = append(arrays, a)
	}
	return arrays
}

func (r reader) array(x any) (arrow.Field, arrow.Array) {
	want.That(mem.LittleEndian, "pickled Arrow arrays cannot be read on a big-endian machine")
	field, data := r.data(call(x, "_restore_array", 1, 1)[0])
	if err := ipc.Validate(data); err != nil {
		panic(want.Refuse("%w", format.Corrupt("%w", err)))
	}
	return field, array.MakeFromData(data)
}

// data reads (type, length, null count, offset, buffers, children, dictionary).
func (r reader) data(x any) (arrow.Field, *array.Data) {
	r = r.deeper()
	parts := want.Items(x, 7, 7, "an array")
	field := r.dataType(parts[0])
	length, nulls, offset := want.Int(parts[1], "the length"), want.Int(parts[2], "the null count"), want.Int(parts[3], "the offset")
	want.That(length >= 0 && offset >= 0 && offset <= math.MaxInt-length, "the length or offset is out of range")
	var buffers []*memory.Buffer
	for _, item := range want.List(r.m, parts[4], "the buffers") {
		var buffer *memory.Buffer
		if item != nil {
			data := want.OK(want.As[*tensor.Tensor](item, "a buffer").Bytes())
			r.m.SpendBytes(len(data))
			buffer = memory.NewBufferBytes(data)
		}
		buffers = append(buffers, buffer)
	}
	if parts[6] != nil {
		_, dictionary := r.data(parts[6])
		return field, array.NewDataWithDictionary(field.Type, length, buffers, nulls, offset, dictionary)
	}
	var children []arrow.ArrayData
	for _, item := range want.List(r.m, parts[5], "the children") {
		_, child := r.data(item)
		children = append(children, child)
	}
	if m, ok := field.Type.(*arrow.MapType); ok && len(children) == 1 {
		children[0] = asEntries(m, children[0])
	}
	return field, array.NewData(field.Type, length, buffers, children, nulls, offset)
}

// asEntries gives a map's entries the field names that arrow-go insists on. They
// are no part of the value: Arrow takes maps that differ only in them for equal.
func asEntries(m *arrow.MapType, entries arrow.ArrayData) arrow.ArrayData {
	if entries.DataType().ID() != arrow.STRUCT {
		return entries
	}
	return array.NewData(m.Elem(), entries.Len(), entries.Buffers(), entries.Children(), entries.NullN(), entries.Offset())
}
