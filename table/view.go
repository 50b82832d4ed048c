package table

import (
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/offband-format/offband/internal/ipc"
)

// A view is an [arrow.Table] over arrays that have been checked. Wrapping them as
// columns is a third of the cost of opening, so each waits until it is asked for.
type view struct {
	contents ipc.Contents
	columns  []atomic.Pointer[arrow.Column]
}

func newView(c ipc.Contents) *view {
	return &view{c, make([]atomic.Pointer[arrow.Column], len(c.Columns))}
}

func (t *view) Schema() *arrow.Schema { return t.contents.Schema }
func (t *view) NumRows() int64        { return t.contents.Rows }
func (t *view) NumCols() int64        { return int64(len(t.columns)) }
func (t *view) String() string        { return t.whole().String() }
func (*view) Retain()                 {}
func (*view) Release()                {}

func (t *view) Column(i int) *arrow.Column {
	if t.columns[i].Load() == nil {
		field := t.Schema().Field(i)
		t.columns[i].CompareAndSwap(nil, arrow.NewColumn(field, arrow.NewChunked(field.Type, t.contents.Columns[i])))
	}
	return t.columns[i].Load()
}

func (t *view) AddColumn(at int, field arrow.Field, column arrow.Column) (arrow.Table, error) {
	return t.whole().AddColumn(at, field, column)
}

func (t *view) whole() arrow.Table {
	columns := make([]arrow.Column, len(t.columns))
	for i := range columns {
		columns[i] = *t.Column(i)
	}
	return array.NewTable(t.Schema(), columns, t.NumRows())
}
