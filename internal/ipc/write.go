package ipc

import (
	"bytes"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/endian"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/format"
)

// ContentsOf returns the chunks of t.
func ContentsOf(t arrow.Table) Contents {
	c := Contents{Schema: t.Schema(), Columns: make([][]arrow.Array, t.NumCols()), Rows: t.NumRows(), Batches: 1}
	for i := range c.Columns {
		c.Columns[i] = t.Column(i).Data().Chunks()
	}
	return c
}

// Plan validates c and lays it out as a stream. Each buffer starts on a
// multiple of 64. If c has no columns, c.Batches says whether to write a batch.
func Plan(c Contents) (*Pieces, error) {
	var w writer
	return &w.out, bail.Try(func() { w.stream(c) })
}

type writer struct {
	out  Pieces
	rows int64
	// file is true in an IPC file, which has one dictionary for each field.
	file bool
	// inMetadata is true until a buffer follows the last metadata.
	inMetadata bool
	schema     flat
	sent       map[int64]sentDictionary
	// blocks has the offset, metadata length and body length of each message, by kind.
	blocks [kindBatch + 1][]int64
}

type sentDictionary struct {
	source arrow.ArrayData // nil if only a part of it was sent
	batch  *batch
}

func (w *writer) stream(c Contents) {
	bail.If(validateColumns(c))
	if !c.Schema.IsNativeEndian() {
		c.Schema = c.Schema.WithEndianness(endian.NativeEndian)
	}
	payload := ipc.GetSchemaPayload(c.Schema, memory.DefaultAllocator)
	meta := payload.Meta().Bytes()
	w.schema, _ = rootOf(meta).child(messageHeader)
	w.rows, w.sent = c.Rows, map[int64]sentDictionary{}
	nodes := nodesOf(w.schema, format.Limits{Floor: math.MaxInt}.Budget(0))
	w.metadata(frame(meta, w.out.Size))
	if len(c.Columns) == 0 && c.Batches > 0 {
		w.send(&batch{rows: int(c.Rows)}, kindBatch, 0)
	}
	w.batches(slices.Clone(c.Columns), nodes)
	w.out.add(endOfStream)
}

// batches writes a batch for each stretch of rows in which no column changes its chunk.
func (w *writer) batches(columns [][]arrow.Array, nodes []node) {
	starts, left := make([]int, len(columns)), w.rows
	// Each batch takes this one's room, which is enough for flat columns.
	n := len(columns)
	b := &batch{writer: w, nodes: make([]int64, 2*n), buffers: make([]int64, 6*n), body: Pieces{parts: make([][]byte, 3*n)}}
	for len(columns) > 0 {
		rows := int(min(left, math.MaxInt))
		for i, chunks := range columns {
			if len(chunks) == 0 {
				if left > 0 {
					fail("column %d is %d rows short", i, left)
				}
				return
			}
			rows = min(rows, chunks[0].Len()-starts[i])
		}
		b.rows, b.nodes, b.buffers, b.variadic, b.body = rows, b.nodes[:0], b.buffers[:0], nil, Pieces{parts: b.body.parts[:0], cuts: b.body.cuts[:0]}
		moved := rows > 0
		for i, chunks := range columns {
			b.array(chunks[0].Data(), &nodes[i], []span{{starts[i], starts[i] + rows}})
			if starts[i] += rows; starts[i] == chunks[0].Len() {
				columns[i], starts[i], moved = chunks[1:], 0, true
			}
		}
		if !moved { // an arrow.Table's columns may be longer than the table
			return
		}
		w.send(b, kindBatch, 0)
		left -= int64(rows)
	}
}

// dictionary writes some rows of values as a field's dictionary, unless the
// reader has just those already.
func (w *writer) dictionary(values arrow.ArrayData, n *node, spans []span) {
	now := sentDictionary{batch: &batch{writer: w, rows: total(spans)}}
	last, replace := w.sent[n.id]
	if now.batch.rows == values.Len() {
		if now.source = values; last.source == values {
			return
		}
	}
	before := w.out.Size // grows if a dictionary inside this one changes
	now.batch.array(values, n, spans)
	w.sent[n.id] = now
	if replace && before == w.out.Size && now.batch.equal(last.batch) {
		return
	}
	if replace && w.file {
		bail.If(errReplacement)
	}
	w.send(now.batch, kindDictionary, n.id)
}

func (b *batch) equal(other *batch) bool {
	return slices.Equal(b.nodes, other.nodes) && slices.Equal(b.buffers, other.buffers) &&
		slices.Equal(b.variadic, other.variadic) && slices.EqualFunc(b.body.parts, other.body.parts, bytes.Equal)
}

// metadata adds a message's metadata, in one piece with any that is just before it.
func (w *writer) metadata(framed []byte) {
	if !w.inMetadata {
		w.out.cuts, w.inMetadata = append(w.out.cuts, span{lo: len(w.out.parts)}), true
	}
	w.out.add(framed)
	w.out.cuts[len(w.out.cuts)-1].hi = len(w.out.parts)
}

func (w *writer) send(b *batch, kind uint8, id int64) {
	fb := flatbuffers.NewBuilder(192 + 8*(len(b.nodes)+len(b.buffers)+len(b.variadic)))
	nodes, buffers, variadic := int64s(fb, b.nodes, 2), int64s(fb, b.buffers, 2), flatbuffers.UOffsetT(0)
	if len(b.variadic) > 0 {
		variadic = int64s(fb, b.variadic, 1)
	}
	fb.StartObject(5)
	fb.PrependInt64Slot(batchRows, int64(b.rows), 0)
	fb.PrependUOffsetTSlot(batchNodes, nodes, 0)
	fb.PrependUOffsetTSlot(batchBuffers, buffers, 0)
	fb.PrependUOffsetTSlot(batchVariadic, variadic, 0)
	header := fb.EndObject()
	if kind == kindDictionary {
		fb.StartObject(2)
		fb.PrependInt64Slot(dictionaryID, id, 0)
		fb.PrependUOffsetTSlot(dictionaryBatch, header, 0)
		header = fb.EndObject()
	}
	meta := frame(finishMessage(fb, kind, header, b.body.Size), w.out.Size)
	w.blocks[kind] = append(w.blocks[kind], w.out.Size, int64(len(meta)), b.body.Size)
	w.metadata(meta)
	for _, cut := range b.body.cuts {
		w.out.cuts = append(w.out.cuts, span{cut.lo + len(w.out.parts), cut.hi + len(w.out.parts)})
		w.inMetadata = false
	}
	w.out.parts = append(w.out.parts, b.body.parts...)
	w.out.Size += b.body.Size
}
