package decode

import (
	"reflect"
	"slices"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// makeRows returns n new zero values of c's type. First is never nil.
func (r *reader) makeRows(c *codec, n int) (mem.Rows, error) {
	if err := r.budget.SpendTyped(n, c.typ.Size()); err != nil {
		return mem.Rows{}, err
	}
	if c.form == stringForm && n > 0 {
		return mem.RowsOf(r.strings.Take(n)), nil
	}
	return c.newRows(n), nil
}

// items reads the items of the current list into zeroed rows.
func (r *reader) items(c *codec, rows mem.Rows) error {
	if err := r.enter(); err != nil {
		return err
	}
	if f := &r.at; !r.inline && f.kind == rowsFrame && !r.noBulk {
		r.usedBulk, f.left = true, 0
		return r.leave(r.rows(c, f.column, f.row, rows))
	}
	if !r.inline {
		return r.leave(r.each(c, rows))
	}
	if row, _, err := r.run([]step{{codec: c}}, rows); err != nil {
		return at(row, err)
	}
	return r.leave(nil)
}

func (r *reader) each(c *codec, rows mem.Rows) error {
	for i := range rows.Len {
		if err := r.nextInto(c, rows.At(i)); err != nil {
			return at(i, err)
		}
	}
	return nil
}

// rows reads rows of a column, from start, into zeroed memory.
func (r *reader) rows(c *codec, column *format.Column, start int, rows mem.Rows) error {
	r.src.sums.note(column, notedAll)
	switch {
	case rows.Len == 0:
		return nil
	case column.Kind == format.OptionalColumn || (column.Kind == format.NullableColumn && c.bulk != nil && canBeNil(c.typ)):
		return r.sparseRows(c, column, start, rows)
	case c.bulk == nil:
	case column.Kind == format.NamedColumn && r.dropsName(c, column):
		return r.rows(c, column.Children[0], start, rows)
	default:
		if done, err := c.bulk(r, column, start, rows); done {
			return err
		}
	}
	if column.Kind == format.PackedColumn {
		return r.packedRows(c, column, start, rows)
	}
	r.push(frame{kind: rowsFrame, left: rows.Len, column: column, row: start})
	return r.each(c, rows)
}

// sparseRows reads the rows that are present into the first places, then moves
// each to its own.
func (r *reader) sparseRows(c *codec, column *format.Column, start int, rows mem.Rows) error {
	first, end, err := column.Span(start, start+rows.Len)
	if err != nil {
		return err
	}
	if err := column.Children[0].Err; err != nil {
		return err
	}
	if end-first > rows.Len {
		return errSparse
	}
	if err := r.rows(c, column.Children[0], first, rows.Range(0, end-first)); err != nil {
		return err
	}
	r.places = slices.Grow(r.places[:0], rows.Len)[:rows.Len]
	if findPresent(r.places, column, start, uint64(first)) != end-first {
		return errSparse
	}
	rows.Spread(c.typ, r.places[:end-first])
	return nil
}

var errSparse = format.Corrupt("a nullable or optional column has bad offsets")

// findPresent lists at the start of places which of that many rows hold a value,
// and returns how many do, or -1. It has no branch for the processor to mispredict.
func findPresent(places []int, column *format.Column, start int, from uint64) int {
	count := 0
	for i := range places {
		step := column.End(start+i) - from
		if step > 1 {
			return -1
		}
		places[count] = i
		count, from = count+int(step), from+step
	}
	return count
}

// spread reads a tensor into zeroed rows. Either there is a row for each
// element, or one for each item of the first axis.
func (r *reader) spread(c *codec, t *tensor.Tensor, rows mem.Rows, flat bool) (err error) {
	if rows.Len == 0 {
		return nil
	}
	if flat && c.dtype == (tensor.DType{}) && len(t.Shape()) != 1 {
		if t, err = r.flat(t); err != nil {
			return err
		}
	}
	if flat && c.spread != nil {
		return c.spread(r, t, rows)
	}
	for i := range rows.Len {
		item, err := t.Index(i)
		if err == nil {
			err = r.native(item)
		}
		if err == nil && flat && c.typ != reflect.TypeFor[*tensor.Tensor]() {
			err = r.resolve(wantElement)
		}
		if err == nil {
			err = r.into(c, rows.At(i))
		}
		if err != nil {
			return at(i, err)
		}
	}
	return nil
}

func (r *reader) flat(t *tensor.Tensor) (_ *tensor.Tensor, err error) {
	if order, dense := t.Order(); !dense || order != tensor.C {
		if err := r.budget.Spend(int64(t.Size())); err != nil {
			return nil, err
		}
		if t, err = t.Clone(); err != nil {
			return nil, err
		}
	}
	return t.Reshape(t.Len())
}
