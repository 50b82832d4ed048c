package encode

import (
	"errors"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/value"
)

func (e *encoder) wantsColumns(n int) bool { return n >= columnRows && e.depth <= columnDepth }

// takeRow returns the row at which the making of a column has just failed.
func (e *encoder) takeRow() int {
	row := e.failedRow
	e.failedRow = 0
	return row
}

// column stores the rows in the best kind of column that their type has. If it
// fails, the error is that of the first bad row, which [encoder.takeRow] gives.
func (e *encoder) column(c *codec, r rows) (*format.Column, error) {
	// One level of a type is at most four of columns: optional, nullable, named and its own.
	if c.column != nil && !c.recursive && e.depth < format.MaxColumnDepth/4-1 {
		used := len(e.pointers)
		column, err := c.column(e, r)
		if e.freePlaces(used); column != nil || err != nil {
			return column, err
		}
	}
	outer, outerTexts := e.tree, e.texts
	e.texts = texts{}
	if e.tree = nil; len(e.spare) > 0 {
		e.tree, e.spare = e.spare[len(e.spare)-1], e.spare[:len(e.spare)-1]
	}
	defer func() { e.tree, e.texts, e.spare = outer, outerTexts, append(e.spare, e.tree[:0]) }()
	ends := make([]int, r.Len)
	for i := range ends {
		if err := c.one(e, r.at(i)); err != nil {
			e.failedRow = i
			return nil, err
		}
		ends[i] = len(e.tree) + int(e.texts.size)
	}
	data := e.alloc(len(e.tree))
	copy(data, e.tree)
	return e.packed(e.texts.within(data), ends), nil
}

func (e *encoder) packed(data buffer, ends []int) *format.Column {
	o := e.offsets(len(ends), int(data.size))
	for i, end := range ends {
		o.set(i, end)
	}
	column := e.spans(format.PackedColumn, o)
	column.Buffer = e.add(data)
	return column
}

// nested is column, one level down.
func (e *encoder) nested(c *codec, r rows) (*format.Column, error) {
	if err := e.enter(); err != nil {
		return nil, err
	}
	column, err := e.column(c, r)
	return column, e.leave(err)
}

// sideBySide makes n columns that share their rows. After a failure it goes on with
// the rows before that one, where a later column may yet fail.
func (e *encoder) sideBySide(n int, r rows, column func(i int, r rows) error) (failed int, failure error) {
	depth, standIns := e.depth, e.standIns
	for i := range n {
		err := column(i, r)
		if err == nil {
			continue
		}
		failed, failure = i, err
		r.Len, e.depth, e.standIns = e.takeRow(), depth, standIns
		// To go on would follow a cycle once for each way round it.
		if r.Len == 0 || errors.Is(err, errCycle) || errors.Is(err, format.ErrLimit) {
			break
		}
	}
	if failure != nil {
		e.failedRow = r.Len
	}
	return failed, failure
}

func at(step any, err error) error { return value.Path{step}.Wrap(err) }

func (e *encoder) namedColumn(name string, n int, child *format.Column) *format.Column {
	e.repeat(n, name)
	return &format.Column{Kind: format.NamedColumn, Rows: n, Names: []string{name}, Children: []*format.Column{child}}
}
