package ipc

import (
	"bytes"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/segmentio/asm/ascii"
	fastutf8 "github.com/segmentio/asm/utf8"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
)

// Validate checks data and all that it refers to. arrow-go's own validation
// panics on some bad offsets, and rejects good arrays that hold the null type.
func Validate(data arrow.ArrayData) error {
	return Guard(nil, func() error { new(checker).checkTree(data, 0); return nil })
}

// validateColumns checks each chunk against its field, on several threads if
// there are many cells.
func validateColumns(c Contents) error {
	cells := min(c.Rows, math.MaxInt32) * int64(len(c.Columns))
	return mem.Parallel(len(c.Columns), mem.Threads(4*cells), func(i int) error {
		var checker checker
		field := c.Schema.Field(i)
		return InColumn(field.Name, bail.Try(func() {
			for _, chunk := range c.Columns[i] {
				checker.checkChild(chunk.Data(), field.Type, 0)
			}
		}))
	})
}

type checker struct {
	budget  *format.Budget // nil for no limit
	trusted bool
	// done holds what checkTree has passed: slices share children and dictionaries.
	done map[arrow.ArrayData]bool
}

func (c *checker) checkTree(data arrow.ArrayData, depth int) {
	if depth >= maxDepth {
		fail("types nest more than %d deep", maxDepth)
	}
	if c.done[data] {
		return
	}
	dt := storage(data.DataType())
	l, width := layoutOf(dt)
	fields := fieldsOf(dt)
	if len(fields) != len(data.Children()) {
		fail("an array of type %s has %d children", dt.Name(), len(data.Children()))
	}
	if n := len(data.Buffers()); n < bufferCounts[l] && bufferCounts[l] > 1 || n > bufferCounts[l] && l != views {
		fail("an array of type %s has %d buffers", dt.Name(), n)
	}
	if c.done == nil && (len(fields) > 0 || dt.ID() == arrow.DICTIONARY) {
		c.done = map[arrow.ArrayData]bool{}
	}
	for i, child := range data.Children() {
		c.checkChild(child, fields[i].Type, depth+1)
		c.done[child] = true
	}
	if encoded, ok := dt.(*arrow.DictionaryType); ok {
		if !arrow.IsInteger(encoded.IndexType.ID()) {
			fail("a dictionary's indices are of type %s", encoded.IndexType.Name())
		}
		c.checkChild(data.Dictionary(), encoded.ValueType, depth)
		c.done[data.Dictionary()] = true
	}
	c.check(data, l, width)
}

func (c *checker) checkChild(child arrow.ArrayData, want arrow.DataType, depth int) {
	if data, _ := child.(*array.Data); data == nil || !arrow.TypeEqual(child.DataType(), want) {
		fail("a child array is missing, or is not of type %s", want.Name())
	}
	c.checkTree(child, depth)
}

// check checks one array whose children have passed.
func (c *checker) check(data arrow.ArrayData, l layout, width int) {
	checkSizes(data, l, width)
	if c.trusted || data.Len() == 0 {
		return
	}
	if bitmap := bytesOf(data, 0); l.hasValidity() && len(bitmap) > 0 && data.NullN() >= 0 {
		if nulls := data.Len() - bitutil.CountSetBits(bitmap, data.Offset(), data.Len()); nulls != data.NullN() {
			fail("%d rows are null, not %d as stated", nulls, data.NullN())
		}
	}
	switch dt := storage(data.DataType()); {
	case (l == text || l == list) && width == 4:
		checkOffsets[int32](data, dt)
	case l == text || l == list:
		checkOffsets[int64](data, dt)
	case l == listView && width == 4:
		checkListViews[int32](data)
	case l == listView:
		checkListViews[int64](data)
	case l == views:
		c.checkViews(data, dt.ID() == arrow.STRING_VIEW)
	case l == sparseUnion || l == denseUnion:
		checkUnion(data, dt.(arrow.UnionType))
	case l == runs:
		checkRuns(data)
	case dt.ID() == arrow.DICTIONARY:
		checkIndices(data)
	}
}

// checkSizes makes the checks that read no buffer.
func checkSizes(data arrow.ArrayData, l layout, width int) {
	length, nulls := data.Len(), data.NullN()
	if data.Offset() < 0 || length < 0 || length > math.MaxInt-8-data.Offset() || width < 0 {
		fail("an array's length, offset or width is out of range")
	}
	if nulls > length || nulls < -1 || nulls > 0 && l != null && (!l.hasValidity() || len(bytesOf(data, 0)) == 0) {
		fail("an array of %d rows cannot have %d nulls", length, nulls)
	}
	if length == 0 {
		return
	}
	end := data.Offset() + length
	need := func(buffer, count, size int) {
		if have := len(bytesOf(data, buffer)); size > 0 && count > have/size {
			fail("a buffer of %d bytes is too short for %d rows", have, end)
		}
	}
	if l.hasValidity() && len(bytesOf(data, 0)) > 0 {
		need(0, (end+7)/8, 1)
	}
	switch l {
	case bits:
		need(1, (end+7)/8, 1)
	case fixed, views, sparseUnion:
		need(1, end, width)
	case text, list:
		need(1, end+1, width)
	case listView:
		need(1, end, width)
		need(2, end, width)
	case denseUnion:
		need(1, end, 1)
		need(2, end, 4)
	default:
	}
	for _, child := range data.Children() {
		if (l == record || l == sparseUnion) && child.Len() < end || l == fixedList && width > 0 && child.Len()/width < end {
			fail("a child of %d rows is too short for %d", child.Len(), end)
		}
	}
}

func checkOffsets[T int32 | int64](data arrow.ArrayData, dt arrow.DataType) {
	offsets := arrow.GetData[T](bytesOf(data, 1))[data.Offset():][:data.Len()+1]
	chars := bytesOf(data, 2)
	limit := len(chars)
	if children := data.Children(); len(children) > 0 {
		limit = children[0].Len()
	}
	isText := dt.ID() == arrow.STRING || dt.ID() == arrow.LARGE_STRING
	threads := mem.Threads(int64(len(mem.Bytes(offsets))))
	if threads == 1 {
		checkSpans(data, offsets, 0, chars, limit, isText)
	} else {
		share := data.Len()/threads + 1
		bail.If(mem.Parallel(threads, threads, func(i int) error {
			part := offsets[i*share:]
			return bail.Try(func() { checkSpans(data, part[:min(share+1, len(part))], i*share, chars, limit, isText) })
		}))
	}
	if dt.ID() == arrow.MAP {
		if entries := data.Children()[0]; entries.NullN() > 0 || entries.Children()[0].NullN() > 0 {
			fail("a map has a null key")
		}
	}
}

// checkSpans checks the offsets of the rows from first on, and their text.
func checkSpans[T int32 | int64](data arrow.ArrayData, offsets []T, first int, chars []byte, limit int, isText bool) {
	var last T
	for i, offset := range offsets {
		if offset < last || int64(offset) > int64(limit) {
			fail("offset %d is %d, which is not from %d to %d", first+i, offset, last, limit)
		}
		last = offset
	}
	if !isText || ascii.Valid(chars[offsets[0]:last]) {
		return
	}
	chars = chars[:last]
	whole := fastutf8.Valid(chars[offsets[0]:])
	for i := 0; whole && i < len(offsets); i++ {
		whole = startsRune(chars, int(offsets[i]))
	}
	for i, valid := 0, validity(data); !whole && i < len(offsets)-1; i++ {
		if valid(first+i) && !utf8.Valid(chars[offsets[i]:offsets[i+1]]) {
			fail("the string in row %d is not UTF-8", first+i)
		}
	}
}

func startsRune(b []byte, i int) bool { return i == len(b) || utf8.RuneStart(b[i]) }

func checkListViews[T int32 | int64](data arrow.ArrayData) {
	offsets := arrow.GetData[T](bytesOf(data, 1))[data.Offset():][:data.Len()]
	sizes := arrow.GetData[T](bytesOf(data, 2))[data.Offset():]
	limit := int64(data.Children()[0].Len())
	for row, offset := range offsets {
		if size := sizes[row]; offset < 0 || size < 0 || int64(size) > limit-int64(offset) {
			fail("row %d has %d items at %d, of %d in all", row, size, offset, limit)
		}
	}
}

func (c *checker) checkViews(data arrow.ArrayData, isText bool) {
	raw, valid := bytesOf(data, 1)[data.Offset()*viewSize:], validity(data)
	words := arrow.GetData[int32](raw)
	// Many views may share their bytes. Once a buffer's strings add up to more
	// than the buffer, it is checked as a whole, and then only their ends.
	seen, whole := make([]int64, len(data.Buffers())-2), make([]bool, len(data.Buffers())-2)
	for row := range data.Len() {
		if !valid(row) {
			continue
		}
		view, size := raw[row*viewSize:][:viewSize], int(words[4*row])
		if size >= 0 && size <= maxInline {
			if !bytes.Equal(view[4+size:], zeros[:maxInline-size]) || isText && !utf8.Valid(view[4:4+size]) {
				fail("the string in row %d is not UTF-8, or is badly padded", row)
			}
			continue
		}
		i, offset := int(words[4*row+2]), int(words[4*row+3])
		if size < 0 || i < 0 || i >= len(seen) || offset < 0 || size > len(bytesOf(data, 2+i))-offset {
			fail("the view in row %d is out of range", row)
		}
		chars := bytesOf(data, 2+i)
		if [4]byte(chars[offset:]) != [4]byte(view[4:]) {
			fail("the view in row %d has the wrong prefix", row)
		}
		if !isText || whole[i] && startsRune(chars, offset) && startsRune(chars, offset+size) {
			continue
		}
		if c.budget != nil {
			bail.If(c.budget.Spend(int64(size)))
		}
		if !utf8.Valid(chars[offset : offset+size]) {
			fail("the string in row %d is not UTF-8", row)
		}
		if seen[i] += int64(size); seen[i] > int64(len(chars)) {
			seen[i], whole[i] = 0, utf8.Valid(chars)
		}
	}
}

func checkUnion(data arrow.ArrayData, dt arrow.UnionType) {
	children, ids := data.Children(), dt.ChildIDs()
	offsets, last := arrow.GetData[int32](bytesOf(data, 2)), make([]int32, len(children))
	for row, code := range bytesOf(data, 1)[data.Offset():][:data.Len()] {
		if int(code) >= len(ids) || ids[code] < 0 {
			fail("row %d has the unknown type code %d", row, int8(code))
		}
		if id := ids[code]; dt.Mode() == arrow.DenseMode {
			offset := offsets[data.Offset()+row]
			if offset < last[id] || int(offset) >= children[id].Len() {
				fail("the union offset in row %d is out of range or order", row)
			}
			last[id] = offset
		}
	}
}

func checkRuns(data arrow.ArrayData) {
	ends, values := data.Children()[0], data.Children()[1]
	if !arrow.IsSignedInteger(ends.DataType().ID()) {
		fail("the ends of runs are of type %s", ends.DataType().Name())
	}
	if ends.NullN() > 0 || values.Len() < ends.Len() {
		fail("a run has no end or no value")
	}
	last, end := int64(0), integers(ends)
	for i := range ends.Len() {
		if end(i) <= last {
			fail("run %d ends at %d, after one that ends at %d", i, end(i), last)
		}
		last = end(i)
	}
	if last < int64(data.Offset()+data.Len()) {
		fail("the runs cover %d rows of %d", last, data.Offset()+data.Len())
	}
}

func checkIndices(data arrow.ArrayData) {
	index, valid, limit := integers(data), validity(data), data.Dictionary().Len()
	for row := range data.Len() {
		if i := index(row); uint64(i) >= uint64(limit) && valid(row) {
			fail("row %d has index %d in a dictionary of %d", row, i, limit)
		}
	}
}
