package decode

import (
	"fmt"
	"slices"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// madeTensors keeps a tensor that is stored once as one *tensor.Tensor.
//
// Writers store tensors in the order of the tree, so most lie further on than any
// before and must be new. Those are only listed, until one comes that may not be.
type madeTensors struct {
	// Every tensor so far has a buffer and an offset below these.
	buffers, offsets int
	listed           []madeTensor
	indexed          map[tensorKey]*tensor.Tensor
	shapes           mem.Slab[int]
}

type madeTensor struct {
	buffer, offset int
	*tensor.Tensor
}

type tensorKey struct {
	buffer, offset int
	// layout is empty for the first tensor met at this place.
	layout string
}

// tensor returns the tensor that ref describes. private says that one call is
// reading the whole blob, and no Value shares s with it.
func (s *source) tensor(ref *format.Tensor, private bool) (*tensor.Tensor, error) {
	if ref.Buffer < len(s.planned) && s.planned[ref.Buffer] != nil {
		return s.planned[ref.Buffer], nil // it knows its owner
	}
	if !private {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	made := &s.tensors
	if ref.Buffer < made.buffers && ref.Offset < made.offsets {
		return s.findTensor(ref)
	}
	t, err := s.newTensor(ref)
	if err != nil {
		return nil, err
	}
	if private && made.listed == nil {
		made.listed = make([]madeTensor, 0, min(s.blob.Buffers, 1024))
	}
	made.listed = append(made.listed, madeTensor{ref.Buffer, ref.Offset, t})
	made.buffers, made.offsets = max(made.buffers, ref.Buffer+1), max(made.offsets, ref.Offset+1)
	return t, nil
}

func (s *source) findTensor(ref *format.Tensor) (*tensor.Tensor, error) {
	made := &s.tensors
	if made.indexed == nil {
		made.indexed = make(map[tensorKey]*tensor.Tensor, len(made.listed))
	}
	for _, t := range made.listed {
		made.indexed[tensorKey{buffer: t.buffer, offset: t.offset}] = t.Tensor
	}
	made.listed = made.listed[:0]
	key := tensorKey{buffer: ref.Buffer, offset: ref.Offset}
	t := made.indexed[key]
	if t != nil && (!t.DType().Equal(ref.DType) || !slices.Equal(t.Shape(), ref.Shape) || !hasOrder(t, ref.Order)) {
		key.layout = fmt.Sprintf("%x %v %v", format.AppendDType(nil, ref.DType), ref.Shape, ref.Order)
		t = made.indexed[key]
	}
	if t != nil {
		return t, nil
	}
	t, err := s.newTensor(ref)
	if err == nil {
		made.indexed[key] = t
	}
	return t, err
}

func (s *source) newTensor(ref *format.Tensor) (*tensor.Tensor, error) {
	shape := []int{}
	if len(ref.Shape) > 0 {
		shape = s.tensors.shapes.Take(len(ref.Shape))
		copy(shape, ref.Shape)
	}
	t, err := tensor.FromBytes(ref.Data, ref.DType, shape, ref.Order)
	if err != nil {
		return nil, err
	}
	if s.sums == nil {
		t.SetOwner(s.owner)
		return t, nil
	}
	buffer, err := s.sums.buffer(ref.Buffer)
	if err != nil {
		return nil, err
	}
	t.SetOwner(buffer)
	return t, nil
}

func hasOrder(t *tensor.Tensor, want tensor.Order) bool {
	order, _ := t.Order()
	return order == want
}
