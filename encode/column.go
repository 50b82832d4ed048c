package encode

import (
	"encoding/binary"
	"math"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/value"
)

// rows is the values that make one column, wherever they are in memory.
type rows struct {
	len int
	// runs calls yield with each stretch of values, in order. None is empty.
	runs func(yield func(mem.Rows))
	// keep is the test that chose these rows, if they came from where.
	keep func(mem.Ptr) bool
}

func rowsOf(run mem.Rows) rows {
	return rows{len: run.Len, runs: func(yield func(mem.Rows)) {
		if run.Len > 0 {
			yield(run)
		}
	}}
}

func (r rows) each(yield func(mem.Ptr)) {
	r.runs(func(run mem.Rows) {
		for i := range run.Len {
			yield(run.At(i))
		}
	})
}

// field returns one field of each row.
func (r rows) field(offset uintptr) rows {
	if offset == 0 {
		return r
	}
	return rows{len: r.len, runs: func(yield func(mem.Rows)) {
		r.runs(func(run mem.Rows) { yield(run.Field(offset)) })
	}}
}

// through returns the total values that the rows refer to.
func (r rows) through(total int, contents func(mem.Ptr) mem.Rows) rows {
	return rows{len: total, runs: func(yield func(mem.Rows)) {
		r.runs(func(run mem.Rows) {
			for i := range run.Len {
				if inner := contents(run.At(i)); inner.Len > 0 {
					yield(inner)
				}
			}
		})
	}}
}

// where returns the rows that keep accepts.
func (r rows) where(keep func(mem.Ptr) bool) rows {
	count := 0
	r.runs(func(run mem.Rows) {
		for i := range run.Len {
			if keep(run.At(i)) {
				count++
			}
		}
	})
	if count == r.len {
		return r
	}
	return rows{count, func(yield func(mem.Rows)) {
		r.runs(func(run mem.Rows) {
			for i := range run.Len {
				if p := run.At(i); keep(p) {
					yield(mem.Rows{First: p, Len: 1})
				}
			}
		})
	}, keep}
}

// offsets is a buffer of offsets that is being filled.
type offsets struct {
	data        []byte
	next, width int
}

// offsets starts the offsets of n rows, the last of which ends at end or before.
func (e *encoder) offsets(n, end int) offsets {
	o := offsets{width: 4}
	if uint64(end) > math.MaxUint32 {
		o.width = 8
	}
	o.data = e.alloc((n + 1) * o.width)
	o.add(0)
	return o
}

func (o *offsets) add(end int) {
	if o.width == 4 {
		binary.LittleEndian.PutUint32(o.data[o.next:], uint32(end))
	} else {
		binary.LittleEndian.PutUint64(o.data[o.next:], uint64(end))
	}
	o.next += o.width
}

func (e *encoder) spans(kind format.ColumnKind, o *offsets, children ...*format.Column) *format.Column {
	return &format.Column{Kind: kind, Rows: len(o.data)/o.width - 1, Width: o.width, Index: e.addBytes(o.data), Children: children}
}

// sparse returns the column for all the rows, given the child for those of them
// that are present.
func (e *encoder) sparse(kind format.ColumnKind, all, present rows, child *format.Column) *format.Column {
	if present.len == all.len {
		return child
	}
	ends, end := e.offsets(all.len, present.len), 0
	all.runs(func(run mem.Rows) {
		for i := range run.Len {
			if present.keep(run.At(i)) {
				end++
			}
			ends.add(end)
		}
	})
	return e.spans(kind, &ends, child)
}

func (e *encoder) wantsColumns(n int) bool {
	if n < columnRows || e.noColumns {
		return false
	}
	e.madeColumns = true
	return true
}

// column stores the rows in the best kind of column that their type has.
func (e *encoder) column(c *codec, r rows) (*format.Column, error) {
	if c.column != nil && !c.recursive {
		if column, err := c.column(e, r); column != nil || err != nil {
			return column, err
		}
	}
	outer := e.tree
	if e.tree = nil; len(e.spare) > 0 {
		e.tree, e.spare = e.spare[len(e.spare)-1], e.spare[:len(e.spare)-1]
	}
	defer func() { e.tree, e.spare = outer, append(e.spare, e.tree[:0]) }()
	ends := make([]int, 0, r.len)
	var err error
	r.each(func(p mem.Ptr) {
		if err == nil {
			err = c.one(e, p)
			ends = append(ends, len(e.tree))
		}
	})
	if err != nil {
		return nil, err
	}
	data := e.alloc(len(e.tree))
	copy(data, e.tree)
	return e.packed(data, ends), nil
}

func (e *encoder) packed(data []byte, ends []int) *format.Column {
	o := e.offsets(len(ends), len(data))
	for _, end := range ends {
		o.add(end)
	}
	column := e.spans(format.PackedColumn, &o)
	column.Buffer = e.addBytes(data)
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

func at(step any, err error) error { return value.Path{step}.Wrap(err) }
