package ipc

import (
	"encoding/binary"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// The numbers of fields and enums in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	messageVersion, messageKind, messageHeader, messageBodyLength = 0, 1, 2, 3

	batchRows, batchNodes, batchBuffers, batchCompression, batchVariadic = 0, 1, 2, 3, 4

	dictionaryID, dictionaryBatch, dictionaryDelta = 0, 1, 2

	schemaFields, schemaMetadata = 1, 2

	fieldName, fieldKind, fieldType, fieldDictionary, fieldChildren, fieldMetadata = 0, 2, 3, 4, 5, 6

	footerVersion, footerSchema, footerDictionaries, footerBatches = 0, 1, 2, 3

	kindSchema, kindDictionary, kindBatch = 1, 2, 3

	typeInt, typeFloat, typeDecimal, typeDate, typeTime, typeTimestamp = 2, 3, 7, 8, 9, 10
	typeInterval, typeUnion, typeDuration, lastType                    = 11, 14, 18, 26

	version4, version5 = 3, 4
)

const (
	continuation = 0xFFFFFFFF
	alignment    = 64
)

var (
	le          = binary.LittleEndian
	endOfStream = []byte{0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0}
	zeros       [alignment]byte
)

// A flat is a table in a flatbuffer. Its methods panic on offsets out of range.
type flat struct{ flatbuffers.Table }

func rootOf(b []byte) flat {
	return flat{flatbuffers.Table{Bytes: slices.Clip(b), Pos: flatbuffers.GetUOffsetT(b)}}
}

func slot(field int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*field) }

func (f flat) uint8(field int) uint8 { return f.GetUint8Slot(slot(field), 0) }
func (f flat) int16(field int) int16 { return f.GetInt16Slot(slot(field), 0) }
func (f flat) int64(field int) int64 { return f.GetInt64Slot(slot(field), 0) }

func (f flat) follow(at flatbuffers.UOffsetT) flat {
	return flat{flatbuffers.Table{Bytes: f.Bytes, Pos: f.Indirect(at)}}
}

func (f flat) child(field int) (flat, bool) {
	at := flatbuffers.UOffsetT(f.Offset(slot(field)))
	if at == 0 {
		return flat{}, false
	}
	return f.follow(f.Pos + at), true
}

// vector returns the bytes of a vector whose items have that size, and where they start.
func (f flat) vector(field, size int) ([]byte, flatbuffers.UOffsetT) {
	at := flatbuffers.UOffsetT(f.Offset(slot(field)))
	if at == 0 {
		return nil, 0
	}
	start, count := f.Vector(at), f.VectorLen(at)
	if count < 0 || count > len(f.Bytes[start:])/size {
		fail("a vector of %d items does not fit its message of %d bytes", uint32(count), len(f.Bytes))
	}
	return f.Bytes[start:][:count*size], start
}

// children returns the length of a vector of tables, and where it starts.
func (f flat) children(field int) (count int, start flatbuffers.UOffsetT) {
	b, start := f.vector(field, 4)
	return len(b) / 4, start
}

func (f flat) item(start flatbuffers.UOffsetT, i int) flat {
	return f.follow(start + flatbuffers.UOffsetT(4*i))
}

// A message is one step of a stream.
type message struct {
	kind    uint8
	version int16
	header  flat
	// size is the length of the body, which is either in body or in pieces.
	size   int64
	body   []byte
	pieces [][]byte
}

// nextMessage splits b into its first message and the rest. At the end of the
// stream, it reports false.
func nextMessage(b []byte) (m message, rest []byte, ok bool) {
	m, rest, ok = nextMetadata(b)
	if m.size > int64(len(rest)) {
		fail("the stream is cut short")
	}
	m.body = rest[:m.size:m.size]
	return m, rest[m.size:], ok
}

// nextMetadata is nextMessage, but leaves the body in the rest.
func nextMetadata(b []byte) (m message, rest []byte, ok bool) {
	if len(b) == 0 {
		return m, nil, false
	}
	if len(b) >= 4 && le.Uint32(b) == continuation {
		b = b[4:]
	}
	if len(b) < 4 || int64(le.Uint32(b)) > int64(len(b)-4) {
		fail("the stream is cut short")
	}
	meta, rest := b[4:][:le.Uint32(b)], b[4:][le.Uint32(b):]
	if len(meta) == 0 {
		return m, rest, false
	}
	root := rootOf(meta)
	m.kind, m.version, m.size = root.uint8(messageKind), root.int16(messageVersion), root.int64(messageBodyLength)
	if m.version != version4 && m.version != version5 {
		unsupported("metadata version %d", int(m.version)+1)
	}
	if m.header, ok = root.child(messageHeader); !ok {
		fail("a message has no header")
	}
	if m.size < 0 {
		fail("the stream is cut short")
	}
	return m, rest, true
}

// batch returns the batch of a message that is not a schema.
func (m *message) batch() flat {
	if m.kind == kindBatch {
		return m.header
	}
	if m.kind != kindDictionary {
		fail("a message of type %d has no place in a stream", m.kind)
	}
	batch, ok := m.header.child(dictionaryBatch)
	if !ok {
		fail("a dictionary has no batch")
	}
	return batch
}

// take returns the next buffer of the body that is not empty.
func (m *message) take(offset, size int) (b []byte) {
	if m.pieces != nil {
		b, m.pieces = m.pieces[0], m.pieces[1:]
		return b
	}
	if offset > len(m.body) || size > len(m.body)-offset {
		fail("a buffer of %d bytes at %d is outside a body of %d", size, offset, len(m.body))
	}
	return m.body[offset : offset+size : offset+size]
}

// finishMessage returns the flatbuffer of a message around header.
func finishMessage(b *flatbuffers.Builder, kind uint8, header flatbuffers.UOffsetT, body int64) []byte {
	b.StartObject(4)
	b.PrependInt64Slot(messageBodyLength, body, 0)
	b.PrependUOffsetTSlot(messageHeader, header, 0)
	b.PrependInt16Slot(messageVersion, version5, 0)
	b.PrependUint8Slot(messageKind, kind, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes()
}

// frame puts the prefix before a message's flatbuffer, and pads it so that, if
// it is written at offset, its body is aligned.
func frame(meta []byte, offset int64) []byte {
	padding := int(-(offset + 8 + int64(len(meta))) & (alignment - 1))
	b := le.AppendUint32(make([]byte, 0, 8+len(meta)+padding), continuation)
	b = le.AppendUint32(b, uint32(len(meta)+padding))
	return append(append(b, meta...), zeros[:padding]...)
}

// int64s adds a vector of structs, each made of that many int64s.
func int64s(b *flatbuffers.Builder, xs []int64, each int) flatbuffers.UOffsetT {
	b.StartVector(8*each, len(xs)/each, 8)
	for _, x := range slices.Backward(xs) {
		b.PlaceInt64(x)
	}
	return b.EndVector(len(xs) / each)
}

// embed starts a flatbuffer with a copy of the one that holds f, and returns
// where f is in it. Offsets in a flatbuffer are relative, so they still hold.
func embed(f flat) (*flatbuffers.Builder, flatbuffers.UOffsetT) {
	b := flatbuffers.NewBuilder(len(f.Bytes) + 128)
	b.Prep(8, len(f.Bytes)) // the copy keeps its alignment
	for _, c := range slices.Backward(f.Bytes) {
		b.PrependByte(c)
	}
	return b, b.Offset() - f.Pos
}

// schemaMessage returns the flatbuffer of a message that holds schema.
func schemaMessage(schema flat) []byte {
	b, header := embed(schema)
	return finishMessage(b, kindSchema, header, 0)
}
