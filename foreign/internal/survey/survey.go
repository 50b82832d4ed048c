// Package survey weighs and validates the Go values that a reader has built.
package survey

import (
	"cmp"
	"errors"
	"math/big"
	"reflect"

	"github.com/offband-format/offband/decode"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/names"
	"github.com/offband-format/offband/internal/tabular"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// itemWeight is about what a writer spends on one value, less its content.
const itemWeight = 16

// A survey visits each part of a tree of Go values once, however often a pickle
// refers to it. It validates Arrow data, and finds how large the tree would be
// with its shared containers written out.
type survey struct {
	root   decode.Value
	budget *format.Budget // for the Arrow data
	// verifying checks pandas and sparse data too, which may take a copy of it.
	verifying bool
	weights   map[identity]float64
}

type identity struct {
	first mem.Ptr
	n     int
}

// Of returns v as Go values, and their weight in bytes.
func Of(v decode.Value, verifying bool) (tree any, weight int64, err error) {
	if tree, err = v.Any(); err != nil {
		return nil, 0, err
	}
	s := survey{root: v, budget: v.Budget(), verifying: verifying, weights: map[identity]float64{}}
	w, err := s.weigh(tree, 0)
	return tree, int64(min(w, 1<<62)), err
}

// once remembers what weigh returns. A part that holds itself weighs nothing
// the second time: whether it can be written is for the writer to say.
func (s *survey) once(id identity, weigh func() (float64, error)) (w float64, err error) {
	w, seen := s.weights[id]
	if !seen {
		s.weights[id] = 0
		w, err = weigh()
		s.weights[id] = w
	}
	return w, err
}

func (s *survey) weigh(x any, depth int) (float64, error) {
	if err := s.root.Limits().CheckDepth(depth); err != nil {
		return 0, err
	}
	switch x := x.(type) {
	case nil, bool, int64, float64:
		return 0, nil
	case string:
		return float64(format.RepeatCost(int64(len(x)))), nil
	case []byte:
		return float64(len(x)), nil
	case value.Arrow:
		_, err := s.once(identity{mem.PtrTo(cmp.Or(x.Tensors()...)), -1}, func() (float64, error) { return 0, s.validate(x) })
		return 0, err
	case value.Frame, value.Series:
		if s.verifying {
			return s.once(identity{mem.Boxed(&x, true), -1}, func() (float64, error) { return 0, s.validateFrame(x, depth) })
		}
	case value.Sparse:
		if s.verifying {
			return 0, names.CheckSparse(x, s.budget)
		}
	case *tensor.Tensor: // writers store it once, and their output is metered
		return 0, nil
	case value.Dict:
		return s.entries(x, depth)
	case value.OrderedDict:
		return s.entries(x, depth)
	}
	switch v := reflect.ValueOf(x); v.Kind() {
	case reflect.String:
		return float64(v.Len()), nil
	case reflect.Struct:
		return s.fields(v, depth)
	case reflect.Slice:
		if kind := v.Type().Elem().Kind(); kind <= reflect.Complex128 {
			return float64(v.Len()) * float64(v.Type().Elem().Size()), nil
		}
		return s.once(identity{mem.PtrOf(v), v.Len()}, func() (float64, error) {
			return s.sum(v.Len(), depth, func(i int) (step, item any) { return i, v.Index(i).Interface() })
		})
	case reflect.Pointer:
		if v.IsNil() {
			return 0, nil
		}
		return s.once(identity{mem.PtrOf(v), -2}, func() (float64, error) {
			if n, ok := x.(*big.Int); ok {
				return float64(n.BitLen() / 8), nil
			}
			m, ok := x.(value.Marshaler)
			if !ok {
				return 0, nil
			}
			standIn, err := m.MarshalOffband()
			if err != nil {
				return 0, err
			}
			return s.weigh(standIn, depth)
		})
	}
	return 0, nil
}

func (s *survey) fields(v reflect.Value, depth int) (float64, error) {
	return s.sum(v.NumField(), depth, func(i int) (step, item any) {
		if !v.Field(i).CanInterface() {
			return nil, nil
		}
		return nil, v.Field(i).Interface()
	})
}

func (s *survey) entries(d []value.Item, depth int) (float64, error) {
	if len(d) == 0 {
		return 0, nil
	}
	return s.once(identity{mem.PtrTo(&d[0]), len(d)}, func() (float64, error) {
		return s.sum(2*len(d), depth, func(i int) (step, item any) {
			if i%2 == 0 {
				return nil, d[i/2].Key
			}
			return d[i/2].Key, d[i/2].Value
		})
	})
}

// sum weighs n children. A step of nil stays out of an error's path.
func (s *survey) sum(n, depth int, child func(i int) (step, item any)) (total float64, err error) {
	for i := range n {
		step, item := child(i)
		w, err := s.weigh(item, depth+1)
		if err != nil && step != nil {
			err = value.Path{step}.Wrap(err)
		}
		if err != nil {
			return 0, err
		}
		total += itemWeight + w
	}
	return total, nil
}

func (s *survey) validate(x value.Arrow) error {
	if err := s.budget.Spend(x.Size()); err != nil {
		return err
	}
	_, err := tabular.Open(x, s.root.Budget(), s.root.Trusted())
	return err
}

func (s *survey) validateFrame(x any, depth int) error {
	if _, err := s.fields(reflect.ValueOf(x), depth); err != nil {
		return err
	}
	t, err := tabular.Open(x, s.root.Budget(), s.root.Trusted())
	if err == nil {
		return s.budget.SpendEach(t.Len(), uintptr(len(t.Names())))
	}
	if errors.Is(err, format.ErrCorrupt) { // a sound frame may have no Arrow form
		return err
	}
	return nil
}
