// Package feather writes Arrow IPC files, which are also Feather version 2, and
// turns tables into arrays for the other formats.
package feather

import (
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/foreign/internal/arrays"
	"github.com/offband-format/offband/internal/ipc"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/table"
)

// Plan prepares the file for a table, a data frame, a column or a map of
// columns. Its size is not known.
func Plan(v decode.Value) (mem.Deferred, error) {
	from := fromValue
	if v.Kind() == decode.KindMap || v.Name() == names.OrderedDict {
		from = fromColumns
	}
	t, err := from(v)
	return mem.Deferred{Size: -1, Write: func(w io.Writer) error { return ipc.WriteFile(w, t) }}, err
}

func fromValue(v decode.Value) (arrow.Table, error) {
	if v.Name() == "torch.tensor" {
		v = v.Inner().Get("data")
	}
	return table.From(v)
}

func fromColumns(v decode.Value) (arrow.Table, error) {
	items, err := arrays.Of(v, Columns)
	if err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, len(items))
	columns := make([]arrow.Column, len(items))
	var rows int64
	for i, item := range items {
		t, err := fromValue(item.Value)
		switch {
		case err != nil:
			return nil, err
		case t.NumCols() != 1:
			return nil, arrays.Refuse(item.Value, fmt.Errorf(".arrow needs one column here, not %d", t.NumCols()))
		case i > 0 && t.NumRows() != rows:
			return nil, arrays.Refuse(item.Value, fmt.Errorf("it has %d rows, and the columns before it %d", t.NumRows(), rows))
		}
		fields[i], rows = t.Schema().Field(0), t.NumRows()
		fields[i].Name = item.Name
		columns[i] = *arrow.NewColumn(fields[i], t.Column(0).Data())
	}
	return array.NewTable(arrow.NewSchema(fields, nil), columns, rows), nil
}
