package ipc

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

var errReplacement = errors.New("an Arrow file needs one dictionary for all the chunks of a column")

var magic = []byte("ARROW1\x00\x00")

const (
	magicLength = 6
	blockSize   = 24
)

// WriteFile writes t as an IPC file.
func WriteFile(w io.Writer, t arrow.Table) error {
	var pieces *Pieces
	err := Guard(nil, func() (err error) {
		if pieces, err = planFile(ContentsOf(t)); !errors.Is(err, errReplacement) {
			return err
		}
		pieces, err = planFile(unified(ContentsOf(t)))
		return err
	})
	if err != nil {
		return err
	}
	return mem.Guard(nil, func() error { return pieces.Write(w) })
}

func planFile(c Contents) (*Pieces, error) {
	w := writer{file: true}
	return &w.out, bail.Try(func() {
		w.out.add(magic)
		w.stream(c)
		b, schema := embed(w.schema)
		dictionaries, batches := int64s(b, w.blocks[kindDictionary], 3), int64s(b, w.blocks[kindBatch], 3)
		b.StartObject(4)
		b.PrependUOffsetTSlot(footerSchema, schema, 0)
		b.PrependUOffsetTSlot(footerDictionaries, dictionaries, 0)
		b.PrependUOffsetTSlot(footerBatches, batches, 0)
		b.PrependInt16Slot(footerVersion, version5, 0)
		b.Finish(b.EndObject())
		w.out.add(b.FinishedBytes())
		w.out.add(append(le.AppendUint32(nil, uint32(len(b.FinishedBytes()))), magic[:magicLength]...))
	})
}

// Is reports whether data starts as an IPC file or stream does. Before Arrow 0.15
// a stream had no marker, so it is told by a whole schema at its start.
func Is(data []byte) bool {
	if bytes.HasPrefix(data, magic[:magicLength]) || bytes.HasPrefix(data, endOfStream[:4]) {
		return true
	}
	if len(data) < 8 || le.Uint32(data)%4 != 0 || le.Uint32(data[4:]) >= le.Uint32(data) {
		return false
	}
	s := Whole(data)
	return bail.Try(func() { s.schema() }) == nil
}

// Parse returns the table in an IPC file or stream, still unopened. It is a view of
// data, unless the file's messages do not follow each other as its footer lists them.
func Parse(data []byte, owner tensor.Owner) (a value.Arrow, err error) {
	err = Guard(owner, func() error {
		t, err := tensor.New(extract(data))
		bail.If(err)
		t.SetOwner(owner)
		a = value.Arrow{Name: names.ArrowTable, Stream: t}
		return nil
	})
	return a, err
}

// extract returns the stream in b, which is a file or a stream already.
func extract(b []byte) []byte {
	if !bytes.HasPrefix(b, magic[:magicLength]) {
		s := Whole(b)
		s.schema()
		return b
	}
	end := len(b) - magicLength - 4
	if end < len(magic) || !bytes.HasSuffix(b, magic[:magicLength]) || int64(le.Uint32(b[end:])) > int64(end-len(magic)) {
		fail("the file is cut short: it has no footer")
	}
	start := end - int(le.Uint32(b[end:]))
	footer, b := rootOf(b[start:end]), b[:start:start]
	schema, ok := footer.child(footerSchema)
	if !ok {
		fail("the file has no schema")
	}
	dictionaries, _ := footer.vector(footerDictionaries, blockSize)
	batches, _ := footer.vector(footerBatches, blockSize)
	var messages Pieces
	for block := range slices.Chunk(slices.Concat(dictionaries, batches), blockSize) {
		at := b[min(count(int64(le.Uint64(block))), len(b)):]
		_, rest, ok := nextMessage(at)
		if messages.add(at[:len(at)-len(rest)]); !ok || messages.Size > int64(len(b)) {
			fail("the footer lists blocks that overlap or are not messages")
		}
	}
	if isSeveral(b, messages.parts) {
		panic(bail.With(fault.Unsupported("several Arrow files were saved one after another, and a file must hold one table")))
	}
	if stream := inPlace(b, messages.parts); stream != nil {
		return stream
	}
	head := frame(schemaMessage(schema), 0)
	joined := mem.Aligned(len(head) + int(messages.Size))
	bail.If(messages.Into(joined[copy(joined, head):]))
	return joined
}

// isSeveral reports whether one file ends and another starts before or after the
// messages, which are all that the last footer lists.
func isSeveral(file []byte, messages [][]byte) bool {
	first, end := len(file), 0
	for _, m := range messages {
		at := int(mem.Address(m) - mem.Address(file))
		first, end = min(first, at), max(end, at+len(m))
	}
	seam := slices.Concat(magic[:magicLength], magic[:])
	return bytes.Contains(file[:first], seam) || bytes.Contains(file[end:], seam)
}

// inPlace returns the stream at the front of a file, if it is a schema followed
// by just these messages. Some writers leave the schema unframed, or put
// dictionaries last.
func inPlace(file []byte, messages [][]byte) []byte {
	start := len(magic)
	for start+8 <= len(file) && le.Uint64(file[start:]) == 0 {
		start += 8
	}
	var m message
	var rest []byte
	if bail.Try(func() { m, rest, _ = nextMessage(file[start:]) }) != nil || m.kind != kindSchema {
		return nil
	}
	for _, next := range messages {
		if mem.Address(next) != mem.Address(rest) || len(next) > len(rest) {
			return nil
		}
		rest = rest[len(next):]
	}
	return file[start : len(file)-len(rest)]
}
