package names

import (
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/value"
)

// CheckSparse reads every index of s. It pays first, as many matrices could share
// their indices.
func CheckSparse(s value.Sparse, budget *format.Budget) error {
	for _, t := range s.Indices {
		if err := budget.Spend(int64(t.Size())); err != nil {
			return err
		}
	}
	if err := s.CheckIndices(); err != nil {
		return format.Corrupt("scipy.sparse: %w", err)
	}
	return nil
}
