package encode

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/internal/tabular"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// An Arrow stream is planned as one tensor, which every reader knows. Only if
// the plan goes into frames is that tensor replaced by the list of its pieces.

// stream adds the stream of Arrow data that package table has laid out.
func (e *encoder) stream(s tabular.Stream) error {
	return e.joined(buffer{size: s.Size, write: s.Write, into: s.Into, pieces: func() (pieces []buffer, err error) {
		for _, data := range s.Pieces() {
			pieces = append(pieces, buffer{size: int64(len(data)), data: data})
		}
		return pieces, nil
	}})
}

func (e *encoder) joined(b buffer) error {
	if b.size > math.MaxInt {
		return errors.New("the Arrow stream is too long for a 32-bit program")
	}
	return e.vector(tensor.Uint8, int(b.size), b)
}

// arrow adds Arrow data that was read and not opened.
func (e *encoder) arrow(a value.Arrow) error {
	if !names.IsArrow(a.Name) || a.Stream == nil && a.Pieces == nil {
		return errors.New("an Arrow needs a Stream and one of the listed names")
	}
	if err := a.Validate(); err != nil {
		return err
	}
	if a.Stream != nil {
		return e.named(&value.Named{Name: a.Name, Value: a.Stream})
	}
	if err := e.name(a.Name); err != nil {
		return err
	}
	write := func(w io.Writer) error { return writePieces(w, a.Pieces) }
	return e.leave(e.joined(buffer{size: a.Size(), write: write, pieces: func() ([]buffer, error) { return buffersOf(a.Pieces) }}))
}

func writePieces(w io.Writer, pieces []*tensor.Tensor) error {
	padding := make([]byte, format.Alignment)
	for _, t := range pieces {
		if _, err := t.WriteTo(w); err != nil {
			return err
		}
		if _, err := w.Write(padding[:-t.Size()&(format.Alignment-1)]); err != nil {
			return err
		}
	}
	return nil
}

func buffersOf(pieces []*tensor.Tensor) ([]buffer, error) {
	buffers := make([]buffer, len(pieces))
	for i, t := range pieces {
		data, err := t.Bytes()
		if err != nil {
			return nil, err
		}
		buffers[i] = buffer{size: int64(len(data)), data: data, tensor: t}
	}
	return buffers, nil
}

// A splitter makes the plan for frames from that for one blob.
type splitter struct {
	Plan
	// lists has the list of tensors that takes the place of each split buffer.
	lists map[uint64][]byte
}

// inPieces returns p with each Arrow stream as the list of its pieces.
func (p *Plan) inPieces() (*Plan, error) {
	if !slices.ContainsFunc(p.buffers, func(b buffer) bool { return b.pieces != nil }) {
		return p, nil
	}
	s := splitter{*p, map[uint64][]byte{}}
	s.buffers = slices.Clone(p.buffers)
	for number := range p.buffers {
		if err := s.split(number); err != nil {
			return nil, err
		}
	}
	if len(s.lists) == 0 {
		return p, nil
	}
	if last := len(p.buffers) - 1; p.header.Notes { // they must stay last
		s.buffers = append(s.buffers, p.buffers[last])
	}
	var err error
	s.texts = texts{}
	s.tree, err = s.rewrite(nil, p.wholeTree())
	s.header.Minor, s.header.Buffers, s.header.TreeSize = format.PiecesMinor, int64(len(s.buffers)), int64(len(s.tree))
	return &s.Plan, err
}

// split gives a stream's number to its first piece, and new numbers to the rest.
func (s *splitter) split(number int) error {
	if s.buffers[number].pieces == nil {
		return nil
	}
	pieces, err := s.buffers[number].pieces()
	if err != nil || len(pieces) < 2 {
		return err
	}
	list := msgp.AppendArrayHeader(make([]byte, 0, 24*len(pieces)), uint32(len(pieces)))
	ref := format.Tensor{Layout: format.Layout{DType: tensor.Uint8, Shape: []int{0}, Order: tensor.C}}
	for i, piece := range pieces {
		ref.Buffer, ref.Shape[0] = len(s.buffers)+i-1, int(piece.size)
		if i == 0 {
			ref.Buffer = number
		}
		list = ref.Append(list)
	}
	s.buffers[number], s.lists[uint64(number)] = pieces[0], list
	s.buffers = append(s.buffers, pieces[1:]...)
	return nil
}

// rewrite appends values to out, with a list for each tensor that was split.
func (s *splitter) rewrite(out, values []byte) ([]byte, error) {
	var item format.Item
	for len(values) > 0 {
		rest, err := item.Read(values)
		if err != nil {
			return nil, err
		}
		bytes := values[:len(values)-len(rest)]
		switch {
		case item.Type == format.Ext && item.Bits == format.ExtTensor:
			var number [1]uint64 // it follows the one byte that starts the array
			if readInts(item.Data[1:], number[:]) && s.lists[number[0]] != nil {
				bytes = s.lists[number[0]]
			}
		case item.Type == format.Ext && item.Bits == format.ExtColumns:
			if err := s.rewriteColumns(item.Data); err != nil {
				return nil, err
			}
		}
		out, values = append(out, bytes...), rest
	}
	return out, nil
}

// rewriteColumns rewrites each packed column that a descriptor has.
func (s *splitter) rewriteColumns(descriptor []byte) (err error) {
	var item format.Item
	for len(descriptor) > 0 && err == nil {
		descriptor, err = item.Read(descriptor)
		// Where the word is a name, and not a kind, no four ints follow it.
		var column [4]uint64
		if err == nil && item.Type == format.Str && string(item.Data) == "packed" && readInts(descriptor, column[:]) {
			err = s.rewriteRows(int(column[1]), &s.buffers[column[2]], &s.buffers[column[3]])
		}
	}
	return err
}

func (s *splitter) rewriteRows(width int, ends, rows *buffer) (err error) {
	if rows.into != nil { // it refers to long strings
		whole := buffer{size: rows.size, data: make([]byte, rows.size)}
		if err := rows.produce(whole.data); err != nil {
			return err
		}
		*rows = whole
	}
	var data []byte
	var start uint64
	moved := make([]byte, width, len(ends.data))
	for offset := range slices.Chunk(ends.data[width:], width) {
		var word [8]byte
		copy(word[:], offset)
		end := binary.LittleEndian.Uint64(word[:])
		if data, err = s.rewrite(data, rows.data[start:end]); err != nil {
			return err
		}
		binary.LittleEndian.PutUint64(word[:], uint64(len(data)))
		moved, start = append(moved, word[:width]...), end
	}
	if width == 4 && uint64(len(data)) > math.MaxUint32 {
		return errors.New("a list with Arrow data has too much else in it to go into frames")
	}
	ends.data, rows.data, rows.size = moved, data, int64(len(data))
	return nil
}

// readInts reports whether b starts with enough ints to fill ints.
func readInts(b []byte, ints []uint64) bool {
	var item format.Item
	for i := range ints {
		rest, err := item.Read(b)
		if err != nil || item.Type != format.Int {
			return false
		}
		ints[i], b = item.Bits, rest
	}
	return true
}
