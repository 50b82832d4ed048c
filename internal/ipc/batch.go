package ipc

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/offband-format/offband/internal/mem"
)

// A dictionary is part of a column's value, as categories are. But a slice's with
// more entries than this holds the data of the rows that were cut off.
const maxCategories = 256

// A span is the rows or bytes from lo up to hi.
type span struct{ lo, hi int }

func total(spans []span) (n int) {
	for _, s := range spans {
		n += s.hi - s.lo
	}
	return n
}

// cover returns the union of spans, in order, and where each of them starts once
// the gaps in that union are closed. An empty span starts at 0.
func cover(spans []span) (union []span, starts []int) {
	order := make([]int, 0, len(spans))
	for i, s := range spans {
		if s.lo < s.hi {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(spans[i].lo, spans[j].lo) })
	starts = make([]int, len(spans))
	end, gaps := 0, 0
	for _, i := range order {
		s := spans[i]
		if len(union) == 0 || s.lo > end {
			union = append(union, s)
			gaps += s.lo - end
		}
		end = max(end, s.hi)
		union[len(union)-1].hi, starts[i] = end, s.lo-gaps
	}
	return union, starts
}

// A batch gathers the buffers of one message. It takes only the bytes of the
// rows that it is given, and refers to them in place wherever the layout allows.
type batch struct {
	*writer
	rows                     int
	nodes, buffers, variadic []int64
	body                     Pieces
}

// buffer adds the items of b that spans select as one buffer.
func (b *batch) buffer(items []byte, width int, spans []span) {
	start, first := b.body.Size, len(b.body.parts)
	for _, s := range spans {
		b.body.add(items[s.lo*width : s.hi*width])
	}
	if b.body.Size > start {
		b.body.cuts = append(b.body.cuts, span{first, len(b.body.parts)})
	}
	b.buffers = append(b.buffers, start, b.body.Size-start)
	b.body.add(zeros[:-b.body.Size&(alignment-1)])
}

func (b *batch) whole(items []byte) { b.buffer(items, 1, []span{{0, len(items)}}) }

// rewritten adds new items for those of old that spans select. If they turn out
// the same, it adds the old ones, so that frames are the array's own memory.
func (b *batch) rewritten(items, old []byte, spans []span) {
	if len(spans) == 1 && len(items) > 0 {
		start := spans[0].lo * (len(items) / total(spans))
		if start <= len(old) && bytes.HasPrefix(old[start:], items) {
			items = old[start:][:len(items)]
		}
	}
	b.whole(items)
}

// gatherBits returns the bits that spans select, followed by zeros.
func gatherBits(bitmap []byte, spans []span) []byte {
	n := total(spans)
	if len(spans) == 1 && spans[0].lo%8 == 0 {
		if bits := bitmap[spans[0].lo/8:][:(n+7)/8]; n%8 == 0 || bits[n/8]>>(n%8) == 0 {
			return bits
		}
	}
	out, at := make([]byte, (n+7)/8), 0
	for _, s := range spans {
		bitutil.CopyBitmap(bitmap, s.lo, s.hi-s.lo, out, at)
		at += s.hi - s.lo
	}
	return out
}

// array adds some rows of data, which is valid.
func (b *batch) array(data arrow.ArrayData, n *node, rows []span) {
	dt := storage(data.DataType())
	l, width := layoutOf(dt)
	// From here on, spans count from the start of the buffers.
	spans := make([]span, 0, len(rows))
	for _, s := range rows {
		if s.lo < s.hi {
			spans = append(spans, span{s.lo + data.Offset(), s.hi + data.Offset()})
		}
	}
	length, nulls := total(spans), 0
	if l == null {
		nulls = length
	} else if l.hasValidity() {
		var bitmap []byte
		if data.NullN() != 0 && len(bytesOf(data, 0)) > 0 && length > 0 {
			bitmap = gatherBits(bytesOf(data, 0), spans)
			if nulls = length - bitutil.CountSetBits(bitmap, 0, length); nulls == 0 {
				bitmap = nil
			}
		}
		b.whole(bitmap)
	}
	b.nodes = append(b.nodes, int64(length), int64(nulls))
	switch {
	case dt.ID() == arrow.DICTIONARY:
		b.indices(data, n, spans, width)
		return
	case l == denseUnion:
		b.denseUnion(data, n, spans)
		return
	case l == runs:
		spans = b.runs(data, spans)
		b.array(data.Children()[1], &n.children[1], spans)
		return
	case l == bits:
		b.whole(gatherBits(bytesOf(data, 1), spans))
	case l == fixed || l == sparseUnion:
		b.buffer(bytesOf(data, 1), width, spans)
	case (l == text || l == list) && width == 4:
		spans = addOffsets[int32](b, data, spans)
	case l == text || l == list:
		spans = addOffsets[int64](b, data, spans)
	case l == listView && width == 4:
		spans = addListViews[int32](b, data, spans)
	case l == listView:
		spans = addListViews[int64](b, data, spans)
	case l == views:
		b.views(data, spans)
	case l == fixedList:
		for i, s := range spans {
			spans[i] = span{s.lo * width, s.hi * width}
		}
	}
	if l == text {
		b.buffer(bytesOf(data, 2), 1, spans)
	}
	for i, child := range data.Children() {
		b.array(child, &n.children[i], spans)
	}
}

// each yields the rows in spans.
func each(spans []span) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, s := range spans {
			for row := s.lo; row < s.hi; row++ {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// addOffsets adds offsets that start at zero, and returns the items that they span.
func addOffsets[T int32 | int64](b *batch, data arrow.ArrayData, spans []span) []span {
	offsets, items := arrow.GetData[T](bytesOf(data, 1)), make([]span, len(spans))
	for i, s := range spans {
		items[i] = span{int(offsets[s.lo]), int(offsets[s.hi])}
	}
	if len(spans) == 1 && items[0].lo == 0 {
		b.whole(mem.Bytes(offsets[spans[0].lo : spans[0].hi+1]))
		return items
	}
	out := make([]T, 1, total(spans)+1)
	for _, s := range spans {
		shift := out[len(out)-1] - offsets[s.lo]
		for _, offset := range offsets[s.lo+1 : s.hi+1] {
			out = append(out, offset+shift)
		}
	}
	b.whole(mem.Bytes(out))
	return items
}

func addListViews[T int32 | int64](b *batch, data arrow.ArrayData, spans []span) []span {
	offsets, sizes := arrow.GetData[T](bytesOf(data, 1)), arrow.GetData[T](bytesOf(data, 2))
	valid, items := validity(data), make([]span, 0, total(spans))
	for row := range each(spans) {
		var s span
		if valid(row - data.Offset()) {
			s = span{int(offsets[row]), int(offsets[row]) + int(sizes[row])}
		}
		items = append(items, s)
	}
	union, starts := cover(items)
	offsets, sizes = make([]T, len(items)), make([]T, len(items))
	for i, s := range items {
		offsets[i], sizes[i] = T(starts[i]), T(s.hi-s.lo)
	}
	b.rewritten(mem.Bytes(offsets), bytesOf(data, 1), spans)
	b.rewritten(mem.Bytes(sizes), bytesOf(data, 2), spans)
	return union
}

func (b *batch) views(data arrow.ArrayData, spans []span) {
	words, valid := arrow.GetData[int32](bytesOf(data, 1)), validity(data)
	if ends, ok := gapless(data, spans); ok {
		b.buffer(bytesOf(data, 1), viewSize, spans)
		for i, end := range ends {
			b.whole(bytesOf(data, 2+i)[:end])
		}
		b.variadic = append(b.variadic, int64(len(ends)))
		return
	}
	type uses struct {
		chars []span
		views []int
	}
	used, out := map[int32]*uses{}, make([]int32, 0, 4*total(spans))
	var order []int32
	for row := range each(spans) {
		var view [4]int32
		if valid(row - data.Offset()) {
			view = [4]int32(words[4*row:])
		}
		if view[0] > maxInline {
			u := used[view[2]]
			if u == nil {
				u = new(uses)
				used[view[2]], order = u, append(order, view[2])
			}
			u.chars, u.views = append(u.chars, span{int(view[3]), int(view[3]) + int(view[0])}), append(u.views, len(out))
		}
		out = append(out, view[:]...)
	}
	b.whole(mem.Bytes(out)) // by reference, so the changes below count
	for i, source := range order {
		union, starts := cover(used[source].chars)
		for j, at := range used[source].views {
			out[at+2], out[at+3] = int32(i), int32(starts[j])
		}
		b.buffer(bytesOf(data, 2+int(source)), 1, union)
	}
	b.variadic = append(b.variadic, int64(len(order)))
}

// gapless reports whether views use each of their buffers from its start with no
// gap, as a builder leaves them, and how far.
func gapless(data arrow.ArrayData, spans []span) (ends []int, ok bool) {
	words, valid := arrow.GetData[int32](bytesOf(data, 1)), validity(data)
	for row := range each(spans) {
		view := [4]int32(words[4*row:])
		if !valid(row-data.Offset()) && view != [4]int32{} {
			return nil, false
		}
		if i := int(view[2]); view[0] > maxInline {
			if i == len(ends) {
				ends = append(ends, 0)
			}
			if i >= len(ends) || int(view[3]) > ends[i] {
				return nil, false
			}
			ends[i] = max(ends[i], int(view[3])+int(view[0]))
		}
	}
	return ends, true
}

func (b *batch) denseUnion(data arrow.ArrayData, n *node, spans []span) {
	codes, offsets := bytesOf(data, 1), arrow.GetData[int32](bytesOf(data, 2))
	ids := storage(data.DataType()).(arrow.UnionType).ChildIDs()
	used, counts, out := make([][]span, len(n.children)), make([]int32, len(n.children)), make([]int32, 0, total(spans))
	for row := range each(spans) { // each child's offsets ascend
		id, offset := ids[codes[row]], int(offsets[row])
		if last := len(used[id]) - 1; last < 0 || offset > used[id][last].hi {
			used[id] = append(used[id], span{offset, offset})
		}
		if last := &used[id][len(used[id])-1]; offset == last.hi {
			last.hi++
			counts[id]++
		}
		out = append(out, counts[id]-1)
	}
	b.buffer(codes, 1, spans)
	b.rewritten(mem.Bytes(out), bytesOf(data, 2), spans)
	for i, child := range data.Children() {
		b.array(child, &n.children[i], used[i])
	}
}

// runs adds the run ends of spans, and returns the runs that they touch.
func (b *batch) runs(data arrow.ArrayData, spans []span) (touched []span) {
	ends := data.Children()[0]
	end := integers(ends)
	var out []int
	done := 0
	for _, s := range spans {
		first := sort.Search(ends.Len(), func(i int) bool { return end(i) > int64(s.lo) })
		run := first
		for ; end(run) < int64(s.hi); run++ {
			out = append(out, done+int(end(run))-s.lo)
		}
		done += s.hi - s.lo
		out = append(out, done)
		if last := len(touched) - 1; last >= 0 && touched[last].hi > first { // spans must not overlap
			out = slices.Delete(out, len(out)-(run-first)-2, len(out)-(run-first)-1)
			touched[last].hi = run + 1
		} else {
			touched = append(touched, span{first, run + 1})
		}
	}
	_, width := layoutOf(ends.DataType())
	b.nodes = append(b.nodes, int64(len(out)), 0)
	b.whole(nil)
	b.rewritten(narrow(out, width), bytesOf(ends, 1), []span{{ends.Offset(), ends.Offset() + len(out)}})
	return touched
}

func (b *batch) indices(data arrow.ArrayData, n *node, spans []span, width int) {
	values, rows := data.Dictionary(), max(b.writer.rows, int64(total(spans)))
	sliced := int64(len(bytesOf(data, 1))) > rows*int64(width)+alignment
	ordered := storage(data.DataType()).(*arrow.DictionaryType).Ordered
	if b.file || ordered || !sliced || values.Len() <= maxCategories {
		b.buffer(bytesOf(data, 1), width, spans)
		b.dictionary(values, n, []span{{0, values.Len()}})
		return
	}
	index, valid := integers(data), validity(data)
	// The first of the entries in use is an empty one, for nulls.
	used, places, indices := []span{{}}, map[int]int{}, make([]int, 0, total(spans))
	for row := range each(spans) {
		place := 0
		if valid(row - data.Offset()) {
			entry := int(index(row - data.Offset()))
			place = places[entry]
			if place == 0 {
				place = len(used)
				places[entry], used = place, append(used, span{entry, entry + 1})
			}
		}
		indices = append(indices, place)
	}
	union, starts := cover(used)
	if total(union) == values.Len() {
		b.buffer(bytesOf(data, 1), width, spans)
	} else {
		for row, place := range indices {
			indices[row] = starts[place]
		}
		b.whole(narrow(indices, width))
	}
	b.dictionary(values, n, union)
}

// narrow returns xs as integers of that width.
func narrow(xs []int, width int) []byte {
	out := mem.Aligned(len(xs) * width)[:0]
	for _, x := range xs {
		var word [8]byte
		le.PutUint64(word[:], uint64(x))
		out = append(out, word[:width]...)
	}
	if !mem.LittleEndian {
		mem.Swap(out, width)
	}
	return out
}
