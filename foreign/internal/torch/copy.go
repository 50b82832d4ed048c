package torch

import (
	"errors"
	"fmt"

	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// edited returns a copy of t, for the few tensors whose stored bytes are not their values.
func (r *Reader) edited(t *tensor.Tensor, edit func(data []byte)) (*tensor.Tensor, error) {
	if err := r.source.Budget.Spend(int64(t.Size())); err != nil {
		return nil, err
	}
	data, _, err := r.source.Alloc(int64(t.Size()))
	if err == nil {
		err = t.CopyTo(data)
	}
	if err != nil {
		return nil, err
	}
	edit(data)
	t, _, err = r.source.Tensor(data, t.DType(), t.Shape(), tensor.C)
	return t, err
}

// numberSize is the size of an element, or of each part of a complex one.
func numberSize(d tensor.DType) int {
	if d.Kind() == tensor.KindComplex {
		return d.Size() / 2
	}
	return d.Size()
}

// swapped returns the values of a tensor that a big-endian machine saved.
func (r *Reader) swapped(t *tensor.Tensor) (*tensor.Tensor, error) {
	return r.edited(t, func(data []byte) { mem.Swap(data, numberSize(t.DType())) })
}

// applyFlags conjugates or negates a tensor, which torch may leave until it is used.
func (r *Reader) applyFlags(t *tensor.Tensor, metadata any) (*tensor.Tensor, error) {
	flags, ok := metadata.(value.Dict)
	if !ok && metadata != nil || len(flags) > 2 {
		return nil, errors.New("its metadata is not understood")
	}
	size, kind := numberSize(t.DType()), t.DType().Kind()
	for _, flag := range flags {
		first, step := size-1, size // of the bytes that hold the signs
		switch {
		case flag.Key == "conj" && kind == tensor.KindComplex:
			first, step = 2*size-1, 2*size
		case flag.Key == "neg" && size > 1 && (kind == tensor.KindComplex || kind == tensor.KindFloat):
		default:
			name, _ := flag.Key.(string)
			return nil, fmt.Errorf("the flag %.20q is not understood for %s", name, t.DType().Name())
		}
		if flag.Value != true {
			continue
		}
		var err error
		if t, err = r.edited(t, func(data []byte) {
			for i := first; i < len(data); i += step {
				data[i] ^= 0x80
			}
		}); err != nil {
			return nil, err
		}
	}
	return t, nil
}
