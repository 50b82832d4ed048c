package pickler

import (
	"bufio"
	"errors"
	"io"
	"math"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// A Plan is a pickle's opcodes, and the arrays that go among or beside them.
// Every array is written in C order.
type Plan struct {
	code        []byte
	inBand      []insert
	payloadSize int64
	outOfBand   []*tensor.Tensor
}

type insert struct {
	at int
	*tensor.Tensor
}

// Size returns the length of the pickle.
func (p *Plan) Size() int64 { return int64(len(p.code)) + p.payloadSize }

// Bytes returns the pickle.
func (p *Plan) Bytes() ([]byte, error) {
	if len(p.inBand) == 0 {
		return p.code, nil
	}
	if p.Size() > math.MaxInt-64 {
		return nil, errors.New("the pickle is too large for this machine's memory")
	}
	out := mem.Aligned(int(p.Size()))
	places, end, done := make([][]byte, len(p.inBand)), 0, 0
	for i, array := range p.inBand {
		end += copy(out[end:], p.code[done:array.at])
		places[i], end, done = out[end:end+array.Size()], end+array.Size(), array.at
	}
	copy(out[end:], p.code[done:])
	err := mem.Parallel(len(places), mem.Threads(p.payloadSize), func(i int) error { return p.inBand[i].CopyTo(places[i]) })
	if err != nil {
		return nil, err
	}
	return out, nil
}

// Stream writes the pickle to w.
func (p *Plan) Stream(w io.Writer) error {
	buffered, done := bufio.NewWriterSize(w, 64<<10), 0
	for _, array := range p.inBand {
		if _, err := buffered.Write(p.code[done:array.at]); err != nil {
			return err
		}
		if _, err := array.WriteTo(buffered); err != nil {
			return err
		}
		done = array.at
	}
	if _, err := buffered.Write(p.code[done:]); err != nil {
		return err
	}
	return buffered.Flush()
}

// Buffers returns the out-of-band buffers. Only those of strided arrays are copies.
func (p *Plan) Buffers() (buffers [][]byte, err error) {
	buffers = make([][]byte, len(p.outOfBand))
	for i, t := range p.outOfBand {
		if err := t.Check(); err != nil {
			return nil, err
		}
		if order, dense := t.Order(); dense && order == tensor.C {
			buffers[i], err = t.Bytes()
		} else {
			buffers[i] = mem.Aligned(t.Size())
			err = t.CopyTo(buffers[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return buffers, nil
}
