package decode

import (
	"github.com/offband-format/offband/format"
	"github.com/offband-format/offband/value"
)

// checkNamed checks a standard name that has no Go type of its own.
func checkNamed(n value.Named) error {
	if err := n.Validate(); err != nil {
		return format.Corrupt("%s: %w", n.Name, err)
	}
	if n.Name != "msgpack.ext" {
		return nil
	}
	if parts, _ := n.Value.([]any); len(parts) == 2 {
		code, isInt := parts[0].(int64)
		data, isBytes := parts[1].([]byte)
		if isInt && isBytes && (0 <= code && code <= 127 || code == -1 && isTimestamp(data)) {
			return nil
		}
	}
	return format.Corrupt("the name %s is not over a valid type and payload", n.Name)
}

// checkIndices pays first, as many matrices could share their indices.
func (r *reader) checkIndices(s value.Sparse) error {
	for _, t := range s.Indices {
		if err := r.budget.Spend(int64(t.Size())); err != nil {
			return err
		}
	}
	if err := s.CheckIndices(); err != nil {
		return format.Corrupt("scipy.sparse: %w", err)
	}
	return nil
}
