package value

import (
	"errors"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// Arrow is pyarrow or polars data, still unopened. Package table opens it.
type Arrow struct {
	// Name says which type Python gives it: "arrow.table", "arrow.batch",
	// "arrow.chunked", "arrow.array", "arrow.schema", "polars.frame" or
	// "polars.series".
	Name string
	// Stream is the bytes of an Arrow IPC stream. It is nil if there are Pieces.
	Stream *tensor.Tensor
	// Pieces is a stream that came as frames, where each Arrow buffer has memory
	// of its own. [Arrow.Joined] makes one tensor of them.
	Pieces []*tensor.Tensor
}

// pieceAlignment is the multiple that each piece is padded to within its stream.
const pieceAlignment = 64

// Validate checks that there is a Stream or else Pieces, and that they are bytes.
func (a Arrow) Validate() error {
	if (a.Stream == nil) == (len(a.Pieces) == 0) {
		return errors.New("an Arrow needs a Stream or else Pieces")
	}
	for _, t := range a.Tensors() {
		if t == nil || t.DType() != tensor.Uint8 || len(t.Shape()) != 1 {
			return errors.New("an Arrow stream is not in 1-D uint8 tensors")
		}
	}
	return nil
}

// Tensors returns the Pieces, or the Stream alone.
func (a Arrow) Tensors() []*tensor.Tensor {
	if a.Stream != nil {
		return []*tensor.Tensor{a.Stream}
	}
	return a.Pieces
}

// Size returns the length of the stream.
func (a Arrow) Size() (size int64) {
	if a.Stream != nil {
		return int64(a.Stream.Size())
	}
	for _, t := range a.Pieces {
		size += int64(t.Size()) + int64(-t.Size()&(pieceAlignment-1))
	}
	return size
}

// Joined returns the Stream, or else a copy of the Pieces as one stream.
func (a Arrow) Joined() (*tensor.Tensor, error) {
	if err := a.Validate(); err != nil || a.Stream != nil {
		return a.Stream, err
	}
	if a.Size() != int64(int(a.Size())) {
		return nil, errors.New("the Arrow stream does not fit in this program's memory")
	}
	stream, at := mem.Aligned(int(a.Size())), 0
	for _, t := range a.Pieces {
		if err := t.CopyTo(stream[at : at+t.Size()]); err != nil {
			return nil, err
		}
		at += t.Size() + -t.Size()&(pieceAlignment-1)
	}
	return tensor.New(stream)
}
