// Command tables opens the tables in a blob with package table, and writes them
// again. Its arguments are a mode and two files. The input holds a list; in the
// output, each item is the result, or the text of the error.
package main

import (
	"bytes"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband"
	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/encode"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/table"
	"github.com/offband-format/offband/value"
)

func as[T any](v decode.Value) (any, error) {
	var x T
	err := v.Unmarshal(&x)
	return x, err
}

func same(v decode.Value) (any, error) {
	switch v.Name() {
	case "arrow.batch":
		return as[arrow.RecordBatch](v)
	case "arrow.chunked":
		return as[*arrow.Chunked](v)
	case "arrow.array":
		return as[arrow.Array](v)
	case "arrow.schema":
		return as[*arrow.Schema](v)
	}
	return as[arrow.Table](v)
}

var modes = map[string]func(decode.Value) (any, error){
	"same": same,
	// An item is an array and the rows to take from it.
	"slice": func(v decode.Value) (any, error) {
		var item struct {
			Array       arrow.Array
			Start, Stop int64
		}
		if err := v.Unmarshal(&item); err != nil {
			return nil, err
		}
		return array.NewSlice(item.Array, item.Start, item.Stop), nil
	},
	"frame": func(v decode.Value) (any, error) {
		t, err := table.From(v)
		if err != nil {
			return nil, err
		}
		if t.Schema().HasField("key") {
			return table.ToFrame(t, "key")
		}
		return table.ToFrame(t, "")
	},
	"rows": func(v decode.Value) (any, error) {
		rows := []value.Dict{}
		for row, err := range table.Rows(v) {
			if err != nil {
				return nil, err
			}
			rows = append(rows, row)
		}
		return rows, nil
	},
	// An item is the bytes of an IPC file or stream, and the result those of a file.
	"ipc": func(v decode.Value) (any, error) {
		data, err := v.Bytes()
		if err != nil {
			return nil, err
		}
		stream, err := ipc.Parse(data, nil)
		if err != nil {
			return nil, err
		}
		t, err := table.From(decode.ValueOf(stream))
		if err != nil {
			return nil, err
		}
		var file bytes.Buffer
		err = ipc.WriteFile(&file, t)
		return file.Bytes(), err
	},
}

func main() {
	f, err := offband.Open(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	results := []any{}
	for _, item := range f.Root().Items() {
		result, err := modes[os.Args[1]](item)
		if err == nil {
			_, err = encode.New(result)
		}
		if err != nil {
			result = err.Error()
		}
		results = append(results, result)
	}
	if err := offband.WriteFile(os.Args[3], results); err != nil {
		log.Fatal(err)
	}
}
