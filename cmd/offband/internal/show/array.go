package show

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/records"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// blocks is room for the numbers of part of one row.
type blocks struct {
	ints   []int64
	uints  []uint64
	floats []float64
}

const blockLength = 4096

// array prints any kind of array as nested lists, with null where mask is true.
func (p *printer) array(x any, mask *tensor.Tensor) {
	switch x := x.(type) {
	case *tensor.Tensor:
		if x == nil {
			p.raw("null")
		} else if p.ok(x.Check()) {
			p.wholeTensor(x, mask)
		}
	case value.Scalar:
		if t, err := x.Tensor(); p.ok(err) {
			p.tensor(t, nil)
		}
	case value.Torch:
		p.array(x.Data, mask)
	case value.Strings:
		p.array(value.Objects{Shape: x.Shape, Order: x.Order, Items: x.Items}, mask)
	case value.Objects:
		if p.ok(x.Validate()) && p.fits(x.Shape) {
			p.objects(x.Shape, p.hide(x.Items, mask))
		}
	case value.Records:
		if mask != nil { // rows have no place for it
			p.dict(value.Dict{{Key: "data", Value: x}, {Key: "mask", Value: mask}}, "numpy.masked")
		} else if rows, err := records.Rows(x, p.budget); p.ok(err) {
			p.array(rows, nil)
		}
	case value.Masked:
		if p.ok(x.Validate()) {
			p.array(x.Data, x.Mask)
		}
	case value.Named:
		if mask != nil {
			p.array(value.Masked{Data: x.Value, Mask: mask}, nil)
		} else {
			p.value(x)
		}
	}
}

// wholeTensor prints a tensor that a value may refer to many times.
func (p *printer) wholeTensor(t, mask *tensor.Tensor) {
	if size, again := p.printed[t]; again {
		p.cheaply(size, func() { p.tensor(t, mask) })
	} else if p.isBulk(t) {
		p.bulk(t, mask)
	} else if before := p.left(); p.fits(t.Shape()) {
		p.tensor(t, mask)
		if size := before - p.left(); size > largePart && p.printed != nil {
			p.printed[t] = size
		}
	}
}

// textRatio is about the most text that one byte of a number prints as.
const textRatio = 8

// isBulk reports whether t is streamed numbers whose text might not fit the budget,
// as when they were decompressed from a small file.
func (p *printer) isBulk(t *tensor.Tensor) bool {
	return p.printed != nil && !p.prepaid && t.Len() >= blockLength && t.DType().Kind() < tensor.KindBytes &&
		int64(t.Size()) > p.left()/textRatio
}

// bulk prints t for the price of its bytes and brackets, as its text is only a few
// times that. A rehearsal only pays.
func (p *printer) bulk(t, mask *tensor.Tensor) {
	shape, size := t.Shape(), int64(t.Size())
	if !p.pay(size) || !p.pay(2*int64(len(shape))*int64(t.Len()/shape[len(shape)-1])) {
		return
	}
	p.printed[t] = min(size, math.MaxInt64/textRatio) * textRatio
	if p.sizes == nil {
		p.prepaid = true
		p.tensor(t, mask)
		p.prepaid, p.paid = false, len(p.buf)
	}
}

// fits refuses at once an array that cannot be printed within the limit. Even
// one with no elements may have very many rows.
func (p *printer) fits(shape []int) bool {
	least := 2.0
	for _, n := range shape {
		if n == 0 {
			break
		}
		least *= float64(n)
	}
	if left := p.budget.Left(); least > float64(left) {
		return p.ok(p.budget.Spend(left + 1))
	}
	return true
}

func (p *printer) hide(items []any, mask *tensor.Tensor) []any {
	if mask == nil {
		return items
	}
	hidden, err := tensor.Values[bool](mask)
	p.ok(err)
	items = slices.Clone(items)
	for i := range hidden {
		if hidden[i] {
			items[i] = nil
		}
	}
	return items
}

func (p *printer) objects(shape []int, items []any) {
	switch len(shape) {
	case 0:
		p.value(items[0])
	case 1:
		p.list(items)
	default:
		g := p.begin("[", true)
		for i := 0; i < shape[0] && g.next(); i++ {
			row := len(items) / shape[0]
			p.objects(shape[1:], items[i*row:][:row])
		}
		g.end("]")
	}
}

// tensor prints t. mask is nil, or has t's shape.
func (p *printer) tensor(t, mask *tensor.Tensor) {
	shape, isRecord := t.Shape(), t.DType().Kind() == tensor.KindRecord
	switch {
	case len(shape) == 0 && isRecord:
		p.record(t, mask)
	case len(shape) == 0:
		p.element(t, mask)
	case len(shape) == 1 && !isRecord:
		g := p.begin("[", false)
		g.row(t, mask)
		g.end("]")
	default:
		g := p.begin("[", true)
		for i := 0; i < shape[0] && g.next(); i++ {
			p.part(t, mask, func(t *tensor.Tensor) (*tensor.Tensor, error) { return t.Index(i) })
		}
		g.end("]")
	}
}

// part prints what view takes from t, under what it takes from mask.
func (p *printer) part(t, mask *tensor.Tensor, view func(*tensor.Tensor) (*tensor.Tensor, error)) {
	t, err := view(t)
	if err == nil && mask != nil {
		mask, err = view(mask)
	}
	// A view costs far more than the brackets that may be all it prints.
	if p.ok(err) && p.pay(24) {
		p.tensor(t, mask)
	}
}

func (p *printer) record(t, mask *tensor.Tensor) {
	g := p.begin("{", false)
	for _, f := range t.DType().Fields() {
		if !g.key(f.Name) {
			break
		}
		p.part(t, mask, func(t *tensor.Tensor) (*tensor.Tensor, error) { return t.Field(f.Name) })
	}
	g.end("}")
}

// row prints the elements of a tensor with one axis.
func (g *group) row(t, mask *tensor.Tensor) {
	switch d := t.DType(); {
	case mask != nil || d.Size() > 8 || t.Len() < 4:
	case d.Kind() == tensor.KindInt:
		numbers(g, t, &g.blocks.ints, g.int)
		return
	case d.Kind() == tensor.KindUint:
		numbers(g, t, &g.blocks.uints, g.uint)
		return
	case d.Kind() == tensor.KindFloat:
		numbers(g, t, &g.blocks.floats, g.float)
		return
	}
	for i := 0; i < t.Len() && g.next(); i++ {
		g.element(t, mask, i)
	}
}

func numbers[T tensor.Element](g *group, t *tensor.Tensor, block *[]T, show func(T)) {
	for start := 0; start < t.Len(); start += blockLength {
		n := min(blockLength, t.Len()-start)
		*block = slices.Grow((*block)[:0], n)[:n]
		part, err := t.Slice(0, start, start+n, 1)
		if !g.ok(err) || !g.ok(tensor.CopyValues(*block, part)) {
			return
		}
		for _, x := range *block {
			g.next()
			show(x)
		}
	}
}

// element prints one element of a tensor with one axis or none.
func (p *printer) element(t, mask *tensor.Tensor, index ...int) {
	if mask != nil {
		if hidden, err := mask.At(index...); !p.ok(err) || hidden == true {
			p.raw("null")
			return
		}
	}
	// Padding prints as nothing, but takes time to read.
	p.pay(int64(t.DType().Size() / 16))
	x, err := t.At(index...)
	if err != nil && !errors.Is(err, mem.ErrFault) {
		x, err = stored(t, index)
	}
	if instant, ok := x.(time.Time); ok {
		layout := wallClock
		if unit, _ := t.DType().Unit(); unit == "Y" || unit == "M" || unit == "W" || unit == "D" {
			layout = time.DateOnly
		}
		x = instant.Format(layout)
	}
	if p.ok(err) {
		p.value(x)
	}
}

// stored returns an element that has no Go value as its dtype over its count or bytes.
func stored(t *tensor.Tensor, index []int) (x any, err error) {
	d := t.DType()
	if len(index) > 0 {
		if t, err = t.Index(index[0]); err != nil {
			return nil, err
		}
	}
	if _, multiplier := d.Unit(); multiplier == 0 {
		x, err = t.Bytes()
	} else if t, err = t.Reinterpret(tensor.Int64.WithByteOrder(d.BigEndian())); err == nil {
		x, err = t.At()
	}
	return value.Named{Name: d.String(), Value: x}, err
}
