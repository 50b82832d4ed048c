package value

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/offband-format/offband/internal/fault"
)

// A Path leads from the root to a value, by keys and indices.
type Path []any

// String spells the path like $.layers[3]["a b"]. The middle of a long path,
// and the end of a long key, are left out.
func (p Path) String() string {
	const ends = 8
	var b strings.Builder
	b.WriteByte('$')
	for i, step := range p {
		if i >= ends && i < len(p)-ends {
			if i == ends {
				b.WriteString("...")
			}
			continue
		}
		switch step := step.(type) {
		case string:
			if isWord(step) {
				b.WriteString("." + step)
			} else {
				fmt.Fprintf(&b, "[%.200q]", step)
			}
		case []byte:
			fmt.Fprintf(&b, "[b%.200q]", step)
		case nil:
			b.WriteString("[null]")
		case bool, int, int64, uint64, float64:
			fmt.Fprintf(&b, "[%v]", step)
		default: // may be huge, or hold itself
			fmt.Fprintf(&b, "[a %T key]", step)
		}
	}
	return b.String()
}

func isWord(s string) bool {
	for i, r := range s {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return s != "" && len(s) <= 80
}

// A PathError says which value could not be read or written.
type PathError struct {
	Path Path
	Err  error
}

func (e *PathError) Error() string { return fmt.Sprintf("at %v: %v", e.Path, e.Err) }

// Unwrap returns the cause.
func (e *PathError) Unwrap() error { return e.Err }

// Is makes a cause of no other kind match the root package's ErrMismatch: the
// input was sound so far, and the value at Path does not go with the Go type.
func (e *PathError) Is(target error) bool {
	return target == fault.ErrMismatch && !fault.HasKind(e.Err)
}

// Wrap returns err as a [PathError] at p, or nil for nil. If err has a path
// already, p goes in front of it.
func (p Path) Wrap(err error) error {
	if err == nil {
		return nil
	}
	path := append(Path{}, p...)
	if inner, ok := err.(*PathError); ok { //nolint:errorlint // a wrapped one keeps its wrapper's words
		return &PathError{append(path, inner.Path...), inner.Err}
	}
	return &PathError{path, err}
}
