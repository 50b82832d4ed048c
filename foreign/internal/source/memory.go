package source

import (
	"fmt"
	"math"

	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/internal/mmap"
)

const (
	// OffHeap is the size from which Alloc maps memory.
	OffHeap = 256 << 10
	// Pages of zeros are never touched, so they cost time but no memory. This
	// many times the limits' floor of them are free.
	zeroFloors = 8
	// Ordinary pickles compress well, and then expand as they would have anyway.
	// So what was decompressed counts as input, up to this many times the file.
	creditedRatio = 4
)

// Alloc returns n aligned zero bytes, valid until Close or free. Large blocks
// are mapped, so that running out of memory is an error and not a crash. It
// does not spend from the budget.
func (s *Source) Alloc(n int64) (b []byte, free func(), err error) {
	if n < OffHeap {
		return mem.Aligned(int(n)), func() {}, nil
	}
	if n > math.MaxInt {
		return nil, nil, fmt.Errorf("%w: %d bytes do not fit this machine's addresses", format.ErrLimit, n)
	}
	m, err := mmap.Anonymous(int(n))
	if err != nil {
		return nil, nil, fmt.Errorf("%w: no memory for %d bytes: %w", format.ErrLimit, n, err)
	}
	s.Keep(m)
	return m.Bytes(), func() { _ = m.Close() }, nil
}

// Spend takes size decompressed bytes from the budget, of which zeros are in untouched
// pages that took cost units of time a byte. Goroutines may share it.
func (s *Source) Spend(size, zeros, cost int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := min(zeros, s.freeZeros()/cost)
	s.zeros += free * cost
	s.inflated += size
	return s.Budget.Spend(size - free)
}

// Afford returns an error if size bytes are too many even if all are zero.
func (s *Source) Afford(size, cost int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	trial := *s.Budget
	return trial.Spend(max(0, size-s.freeZeros()/cost))
}

// Credit raises the budget once decompression has succeeded.
func (s *Source) Credit() {
	spent := s.Limits.Budget(s.credited).Left() - s.Budget.Left()
	s.credited = min(max(s.Size, s.inflated), creditedRatio*s.Size)
	s.Budget = s.Limits.Budget(s.credited)
	_ = s.Budget.Spend(spent) // which the smaller one afforded
}

// ValueLimits returns the limits for uses of the file's value. They leave room
// to copy or convert what was decompressed, and do not multiply it further.
func (s *Source) ValueLimits() format.Limits {
	if s.inflated == 0 {
		return s.Limits
	}
	floor := min(s.Limits.Budget(s.credited).Left(), math.MaxInt64/2) + 2*s.inflated
	return format.Limits{Depth: s.Limits.Depth, Floor: floor, Expansion: 1}
}

func (s *Source) floor() int64 { return s.Limits.Budget(0).Left() }

func (s *Source) freeZeros() int64 {
	return min(s.floor(), math.MaxInt64/zeroFloors)*zeroFloors - s.zeros
}
