package ipc

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/mem"
)

// unified returns valid contents with one dictionary for all the chunks of each
// field. arrow-go can do that for only some types of entries.
func unified(c Contents) Contents {
	c.Columns = slices.Clone(c.Columns)
	for i, chunks := range c.Columns {
		data := make([]arrow.ArrayData, len(chunks))
		for j, chunk := range chunks {
			data[j] = chunk.Data()
		}
		bail.If(InColumn(c.Schema.Field(i).Name, bail.Try(func() { unify(data) })))
		c.Columns[i] = make([]arrow.Array, len(chunks))
		for j := range chunks {
			c.Columns[i][j] = array.MakeFromData(data[j])
		}
	}
	return c
}

// unify replaces the chunks of one field.
func unify(chunks []arrow.ArrayData) {
	if len(chunks) < 2 {
		return
	}
	if storage(chunks[0].DataType()).ID() == arrow.DICTIONARY {
		merge(chunks)
		return
	}
	children, field := make([][]arrow.ArrayData, len(chunks)), make([]arrow.ArrayData, len(chunks))
	for i := range chunks[0].Children() {
		for j, chunk := range chunks {
			field[j] = chunk.Children()[i]
		}
		unify(field)
		for j := range chunks {
			children[j] = append(children[j], field[j])
		}
	}
	for j, c := range chunks {
		chunks[j] = array.NewData(c.DataType(), c.Len(), c.Buffers(), children[j], c.NullN(), c.Offset())
	}
}

// merge gives dictionary arrays one dictionary of their distinct entries.
func merge(chunks []arrow.ArrayData) {
	first := chunks[0].Dictionary()
	if len(first.Children()) > 0 || !slices.ContainsFunc(chunks, func(c arrow.ArrayData) bool { return c.Dictionary() != first }) {
		return // the writer refuses nested entries if they differ
	}
	var m merger
	places := map[arrow.ArrayData][]int{}
	for _, chunk := range chunks {
		if places[chunk.Dictionary()] == nil {
			places[chunk.Dictionary()] = m.add(chunk.Dictionary())
		}
	}
	indices := storage(chunks[0].DataType()).(*arrow.DictionaryType).IndexType
	_, width := layoutOf(indices)
	bits := 8 * width
	if arrow.IsSignedInteger(indices.ID()) {
		bits--
	}
	if len(m.places) > 0 && (len(m.places)-1)>>bits != 0 {
		bail.If(fmt.Errorf("%w, and %s cannot count its %d entries", errReplacement, indices, len(m.places)))
	}
	entries, err := array.Concatenate(m.runs, memory.DefaultAllocator)
	bail.If(err)
	for j, c := range chunks {
		moved, index, valid, place := make([]int, c.Len()), integers(c), validity(c), places[c.Dictionary()]
		for row := range moved {
			if valid(row) {
				moved[row] = place[index(row)]
			}
		}
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(narrow(moved, width))}
		if len(bytesOf(c, 0)) > 0 {
			buffers[0] = memory.NewBufferBytes(gatherBits(bytesOf(c, 0), []span{{c.Offset(), c.Offset() + c.Len()}}))
		}
		chunks[j] = array.NewDataWithDictionary(c.DataType(), c.Len(), buffers, c.NullN(), 0, entries.Data().(*array.Data))
	}
}

// A merger gathers distinct entries.
type merger struct {
	places map[entry]int
	// runs has them in order, as slices of the dictionaries that they came from.
	runs []arrow.Array
}

type entry struct {
	valid bool
	bytes string
}

// add returns the place of each of a dictionary's entries.
func (m *merger) add(dictionary arrow.ArrayData) []int {
	if m.places == nil {
		m.places = map[entry]int{}
	}
	entries, places, start := array.MakeFromData(dictionary), make([]int, dictionary.Len()), 0
	for row := range places {
		e := entryAt(entries, row)
		place, seen := m.places[e]
		if !seen {
			place = len(m.places)
			m.places[e] = place
		} else {
			if start < row {
				m.runs = append(m.runs, array.NewSlice(entries, int64(start), int64(row)))
			}
			start = row + 1
		}
		places[row] = place
	}
	m.runs = append(m.runs, array.NewSlice(entries, int64(start), int64(len(places))))
	return places
}

func entryAt(entries arrow.Array, row int) entry {
	data := entries.Data()
	l, width := layoutOf(storage(data.DataType()))
	if l == null || entries.IsNull(row) {
		return entry{}
	}
	switch entries := entries.(type) {
	case array.ExtensionArray:
		return entryAt(entries.Storage(), row)
	case interface{ Value(int) string }:
		return entry{true, entries.Value(row)}
	case interface{ Value(int) []byte }:
		return entry{true, mem.String(entries.Value(row))}
	}
	if l == bits {
		return entry{true, fmt.Sprint(bitutil.BitIsSet(bytesOf(data, 1), data.Offset()+row))}
	}
	return entry{true, mem.String(bytesOf(data, 1)[(data.Offset()+row)*width:][:width])}
}
