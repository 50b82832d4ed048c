package value

import (
	"errors"
	"fmt"
	"slices"

	"github.com/offband-format/offband/tensor"
)

// Sparse is a scipy sparse array or matrix.
type Sparse struct {
	// Format is csr, csc, bsr, coo, dia, lil (held as csr) or dok (held as coo).
	Format string `offband:"format"`
	// Matrix is true for scipy's matrix classes, false for its arrays.
	Matrix bool           `offband:"matrix"`
	Shape  []int64        `offband:"shape,list"`
	Data   *tensor.Tensor `offband:"data"`
	// Indices holds the indices and index pointers of csr, csc and bsr, the
	// coordinates on each axis of coo, or the offsets of dia.
	Indices []*tensor.Tensor `offband:"indices"`
}

// Validate reports whether the fields agree. It does not read the indices: see
// [Sparse.CheckIndices].
func (s Sparse) Validate() error {
	parts, axes, rankOK := 2, 1, len(s.Shape) == 2
	switch s.Format {
	case "csc", "lil":
	case "csr":
		rankOK = rankOK || len(s.Shape) == 1 && !s.Matrix
	case "bsr":
		axes = 3
	case "dia":
		parts, axes = 1, 2
	case "coo", "dok":
		parts, rankOK = len(s.Shape), rankOK || len(s.Shape) > 0 && !s.Matrix
	default:
		return fmt.Errorf("unknown sparse format %.64q", s.Format)
	}
	if !rankOK || slices.Min(s.Shape) < 0 {
		return fmt.Errorf("format %s cannot have that shape", s.Format)
	}
	if s.Data == nil || len(s.Data.Shape()) != axes || s.Data.DType().Kind() > tensor.KindComplex || len(s.Indices) != parts {
		return fmt.Errorf("format %s needs %d-D numbers for data, and %d index tensors", s.Format, axes, parts)
	}
	for _, t := range s.Indices {
		if t == nil || len(t.Shape()) != 1 || t.DType().Kind() != tensor.KindInt && t.DType().Kind() != tensor.KindUint {
			return errors.New("indices must be 1-D tensors of integers")
		}
	}
	return nil
}

// CheckIndices is Validate, and also reads every index to see that it is in
// range. Verifying does so; other reads do not.
func (s Sparse) CheckIndices() error {
	if err := s.Validate(); err != nil {
		return err
	}
	stored := s.Data.Shape()[0]
	if n := s.Indices[0].Len(); n != stored {
		return fmt.Errorf("there are %d indices for %d values", n, stored)
	}
	switch s.Format {
	case "coo", "dok":
		for axis, t := range s.Indices {
			if t.Len() != stored {
				return fmt.Errorf("there are %d coordinates for %d values", t.Len(), stored)
			}
			if err := checkBelow(t, stored, s.Shape[axis]); err != nil {
				return err
			}
		}
		return nil
	case "dia":
		offsets, err := tensor.Values[int64](s.Indices[0])
		if slices.Sort(offsets); len(slices.Compact(offsets)) < len(offsets) {
			return errors.New("an offset is repeated")
		}
		return err
	}
	return s.checkCompressed(stored)
}

func (s Sparse) checkCompressed(stored int) error {
	major, minor := int64(1), s.Shape[len(s.Shape)-1]
	if len(s.Shape) == 2 {
		major = s.Shape[0]
	}
	switch s.Format {
	case "csc":
		major, minor = minor, major
	case "bsr":
		rows, columns := int64(s.Data.Shape()[1]), int64(s.Data.Shape()[2])
		if rows == 0 || columns == 0 || major%rows != 0 || minor%columns != 0 {
			return errors.New("the blocks do not tile the shape")
		}
		major, minor = major/rows, minor/columns
	}
	pointers := s.Indices[1]
	if int64(pointers.Len())-1 != major {
		return fmt.Errorf("there are %d index pointers, not one more than %d", pointers.Len(), major)
	}
	low, high := int64(0), int64(0)
	err := eachIndex(pointers, pointers.Len(), func(i int64) bool {
		ok := low <= i && i <= high
		low, high = i, int64(stored)
		return ok
	})
	if err != nil {
		return fmt.Errorf("the index pointers must rise from 0 to at most %d: %w", stored, err)
	}
	return checkBelow(s.Indices[0], int(low), minor)
}

func checkBelow(t *tensor.Tensor, n int, limit int64) error {
	return eachIndex(t, n, func(i int64) bool { return 0 <= i && i < limit })
}

// eachIndex tests the first n elements of t, in bounded memory.
func eachIndex(t *tensor.Tensor, n int, ok func(int64) bool) error {
	block := make([]int64, min(n, 4096))
	for start := 0; start < n; start += len(block) {
		block = block[:min(len(block), n-start)]
		part, err := t.Slice(0, start, start+len(block), 1)
		if err == nil {
			err = tensor.CopyValues(block, part)
		}
		if err != nil {
			return err
		}
		for _, i := range block {
			if !ok(i) {
				return fmt.Errorf("index %d is out of range", i)
			}
		}
	}
	return nil
}
