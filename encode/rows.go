package encode

import (
	"encoding/binary"
	"math"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
)

// rows is the values that make one column. It is small enough for registers.
type rows struct {
	mem.Rows
	// inner is 0 if Rows is the values. If it is a list of pointers, inner is 1
	// more than the offset from where each points to its value.
	inner uintptr
}

func (r rows) at(i int) mem.Ptr {
	if r.inner == 0 {
		return r.At(i)
	}
	return r.At(i).Deref().Add(r.inner - 1)
}

// field returns one field of each row.
func (r rows) field(offset uintptr) rows {
	if r.inner == 0 && r.Len > 0 {
		return rows{Rows: r.Field(offset)}
	}
	return rows{r.Rows, r.inner + offset}
}

func listed(list []mem.Ptr) rows { return rows{mem.RowsOf(list), 1} }

// places returns room to list n rows. It is given back when the column or map
// that is being made is done.
func (e *encoder) places(n int) []mem.Ptr {
	used := len(e.pointers)
	if cap(e.pointers)-used < n {
		e.pointers = make([]mem.Ptr, used, 2*used+n)
	}
	e.pointers = e.pointers[:used+n]
	return e.pointers[used : used+n : used+n]
}

// freePlaces gives back all but the first n places.
func (e *encoder) freePlaces(n int) {
	clear(e.pointers[n:])
	e.pointers = e.pointers[:n]
}

// targets returns what the rows, which are pointers, point to.
func (e *encoder) targets(r rows) rows {
	if r.inner == 0 {
		return rows{r.Rows, 1}
	}
	list := e.places(r.Len)
	for i := range list {
		list[i] = r.at(i).Deref()
	}
	return listed(list)
}

// offsets is a buffer of offsets that is being filled.
type offsets struct {
	data  []byte
	width int
}

// offsets starts the offsets of n rows, the last of which ends at end or before.
func (e *encoder) offsets(n, end int) offsets {
	o := offsets{width: 4}
	if uint64(end) > math.MaxUint32 {
		o.width = 8
	}
	o.data = e.alloc((n + 1) * o.width)
	o.set(-1, 0)
	return o
}

// set says where a row ends.
func (o offsets) set(row, end int) {
	if o.width == 4 {
		binary.LittleEndian.PutUint32(o.data[4*row+4:4*row+8], uint32(end))
	} else {
		binary.LittleEndian.PutUint64(o.data[8*row+8:], uint64(end))
	}
}

func (e *encoder) spans(kind format.ColumnKind, o offsets, children ...*format.Column) *format.Column {
	return &format.Column{Kind: kind, Rows: len(o.data)/o.width - 1, Width: o.width, Index: e.addBytes(o.data), Children: children}
}

// A presence says which values are nil or left out: those with zero in a word
// at some offset, or those that a function refuses.
type presence struct {
	word uintptr
	test func(mem.Ptr) bool
}

var (
	notNil = presence{}
	// Strings and slices both have their length in the second word.
	notEmpty = presence{word: mem.WordSize}
)

func (k presence) has(p mem.Ptr) bool {
	if k.test != nil {
		return k.test(p)
	}
	return *mem.As[uintptr](p.Add(k.word)) != 0
}

// sparse makes a nullable or optional column, whose child is made of the rows
// that are present. If all are, it is just that child.
func (e *encoder) sparse(kind format.ColumnKind, r rows, k presence, child func(rows) (*format.Column, error)) (*format.Column, error) {
	count := 0
	for count < r.Len && k.has(r.at(count)) {
		count++
	}
	if count == r.Len {
		return child(r)
	}
	ends, present := e.offsets(r.Len, r.Len), e.places(r.Len)
	count = 0
	for i := range present {
		p := r.at(i)
		step := 0 // not a branch, which the processor would mispredict
		if k.has(p) {
			step = 1
		}
		present[count] = p
		count += step
		ends.set(i, count)
	}
	inner, err := child(listed(present[:count]))
	return e.spans(kind, ends, inner), err
}
