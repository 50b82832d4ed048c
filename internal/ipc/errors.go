package ipc

import (
	"errors"
	"fmt"

	"github.com/offband-format/offband/internal/bail"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// fail bails out over bad input.
func fail(message string, args ...any) {
	panic(bail.With(fmt.Errorf("%w: Arrow data: %s", format.ErrCorrupt, fmt.Sprintf(message, args...))))
}

// An unsupportedError is about Arrow data that may be sound, but that a later
// release of Arrow or one library's own extension of it wrote.
type unsupportedError string

func (e unsupportedError) Error() string { return "Arrow data: " + string(e) + " is not supported" }

func (unsupportedError) Unwrap() []error { return []error{errors.ErrUnsupported, format.ErrVersion} }

func unsupported(what string, args ...any) {
	panic(bail.With(unsupportedError(fmt.Sprintf(what, args...))))
}

// Guard runs do, which reads memory that may vanish and hands it to arrow-go.
func Guard(owner tensor.Owner, do func() error) error {
	return mem.Guard(owner, func() (err error) {
		defer bail.Catch(&err)
		return do()
	})
}

// InColumn adds a column's name to an error.
func InColumn(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("column %.80q: %w", name, err)
}
