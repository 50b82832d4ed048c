package ipc

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
)

// A failure carries an error up to Catch. Flatbuffers and arrow-go report bad
// input by panicking, so this package's own checks take the same way out.
type failure struct{ error }

func fail(message string, args ...any) {
	panic(failure{fmt.Errorf("%w: Arrow data: %s", format.ErrCorrupt, fmt.Sprintf(message, args...))})
}

// An unsupportedError is about Arrow data that may be sound, but that a later
// release of Arrow or one library's own extension of it wrote.
type unsupportedError string

func (e unsupportedError) Error() string { return "Arrow data: " + string(e) + " is not supported" }

func (unsupportedError) Unwrap() []error { return []error{errors.ErrUnsupported, format.ErrVersion} }

func unsupported(what string, args ...any) {
	panic(failure{unsupportedError(fmt.Sprintf(what, args...))})
}

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Catch, when deferred, turns a panic over bad Arrow data into an error. It
// lets a memory fault pass, for mem.Guard to report.
func Catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	case interface{ Addr() uintptr }:
		panic(r)
	case runtime.Error:
		*err = fmt.Errorf("%w: Arrow data: a size or an offset is out of range (%w)", format.ErrCorrupt, r)
	default:
		*err = fmt.Errorf("%w: Arrow data: %.200s", format.ErrCorrupt, fmt.Sprint(r))
	}
}

// Guard runs do, which reads memory that may vanish and hands it to arrow-go.
func Guard(owner tensor.Owner, do func() error) error {
	return mem.Guard(owner, func() (err error) {
		defer Catch(&err)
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

func try(do func()) (err error) {
	defer Catch(&err)
	do()
	return nil
}
