package source

import (
	"math"

	"github.com/offband-format/offband/internal/fault"
	"github.com/offband-format/offband/internal/option"
	"github.com/offband-format/offband/pickle5/vm"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// An Unpickler is pickle5.Load.
type Unpickler func([]byte, ...option.Option) (vm.Result, error)

// Unlinked returns the error for content whose reader is not in the program.
func Unlinked(what string) error {
	return fault.Unsupported("%s is read by foreign.Open, not by package arrayfile", what)
}

// Unpickle reads the pickle at the front of data, and returns the bytes after it.
// hook is a function for pickle5.Handlers or pickle5.Persistent, or nil.
func (s *Source) Unpickle(data []byte, hook any) (x any, rest []byte, err error) {
	if s.Load == nil {
		return nil, nil, Unlinked("a pickle")
	}
	r, err := s.Load(data, option.Hook(hook), option.Hook(s.Handlers),
		option.Owner(s), option.Limits(s.Limits), option.Sharing(s.Budget, s.inflated > 0))
	s.note(r)
	return r.Value, data[r.End:], err
}

// Skim is like Unpickle, but understands no class and copies no bytes.
func (s *Source) Skim(data []byte, persistent func(*vm.Machine, any) (any, error)) (x any, rest []byte, err error) {
	r, err := vm.Run(data, vm.Config{Persistent: persistent, Owner: s, Borrow: true, Limits: s.Limits, Budget: s.Budget})
	s.note(r)
	if err == nil {
		err = s.Budget.Spend(int64(r.End))
	}
	return r.Value, data[r.End:], err
}

func (s *Source) note(r vm.Result) {
	for _, g := range r.Globals {
		if s.Globals == nil {
			s.Globals = map[string]bool{}
		}
		s.Globals[g.String()] = true
	}
	s.Problems = append(s.Problems, r.Problems...)
}

// Sizes returns a pickled shape or strides: a tuple of ints that are not negative.
func Sizes(x any) ([]int, bool) {
	items, ok := x.(value.Tuple)
	if !ok || len(items) > tensor.MaxRank {
		return nil, false
	}
	sizes := make([]int, len(items))
	for i, item := range items {
		if sizes[i], ok = Size(item); !ok {
			return nil, false
		}
	}
	return sizes, true
}

// Size returns a pickled int that is not negative, if this machine can hold it.
func Size(x any) (int, bool) {
	n, ok := x.(int64)
	return int(n), ok && 0 <= n && n <= math.MaxInt
}
